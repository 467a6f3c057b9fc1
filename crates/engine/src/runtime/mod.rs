//! Who this process is, its launcher, and how it speaks to the user and ends the job.

pub mod call;
mod job;
mod report;
mod singleton;

pub use job::{Job, is_crowded, set_crowded};
pub use report::{abort, fatal, host_name, report, unbuffer_output};
