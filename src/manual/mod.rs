//! What a line of the table calls when one engine function will not do. A file per subject.

pub mod contents;
pub mod datatype;
pub mod errors;
pub mod info;
pub mod op;
pub mod pack;
