//! The declarations, a file for each subject. A subject's doc comment is its heading in the manual.

mod launcher;
mod op;
mod wrappers;

crate::declare::subjects! {
    launcher: Launcher,
    op: Op,
    wrappers: Wrappers,
}
