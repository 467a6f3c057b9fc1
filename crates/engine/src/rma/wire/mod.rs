//! What a window's messages hold, and how they are sent. The CMA path and the message path share it.

pub mod batch;
pub mod courier;
pub mod order;
