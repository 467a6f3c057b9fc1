//! What a team that spans nodes keeps, its leaders' part in a blocking collective, and its barrier on the counters of a provider.

pub mod across;
pub mod leaders;
pub mod triggered;
