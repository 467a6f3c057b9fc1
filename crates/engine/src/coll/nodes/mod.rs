//! What a team that spans nodes keeps, and its barrier on the counters of a provider.

pub mod across;
pub mod triggered;
