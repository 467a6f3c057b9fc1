//! What a line of the table calls when one engine function will not do. A file per subject.

pub mod errors;
pub mod info;
