//! Who this process is, its launcher, and how it speaks to the user and ends the job.

pub mod call;
pub mod deaths;
mod host;
mod job;
mod layout;
mod locality;
mod report;
pub mod route;
mod singleton;
mod stdout;
pub mod topology;
pub mod worker;

pub use host::{host_id, host_name, machine_id};
pub use job::{Job, is_agreed_crowded, is_crowded, ranks_per_cpu, set_agreed_crowded, set_crowded, set_ranks_per_cpu};
pub use layout::Layout;
pub use locality::{Locality, locality};
pub use report::{abort, before_abort, fatal, out_of_memory, report, report_fatal_errors_by};
pub use singleton::installed;
pub use skein_pmi::digest;
pub use stdout::unbuffer_output;
