//! Groups, teams and communicators as data. `construct` makes them, since that takes collectives.

mod annex;
pub mod comm;
pub mod context;
mod fate;
pub mod group;
mod session;
pub mod team;
pub mod topology;

pub use annex::Annex;
pub use comm::Comm;
pub use context::{Context, Space};
pub use group::Group;
pub use session::Session;
pub use team::{Members, Route, Team};
pub use topology::Topology;
