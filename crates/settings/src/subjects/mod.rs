//! The declarations, a file for each subject. A subject's doc comment is its heading in the manual.

mod coll;
mod debugging;
mod dynamic;
mod io;
mod launcher;
mod network;
mod op;
mod rma;
mod startup;
mod tools;
mod transport;
mod wrappers;

crate::declare::subjects! {
    coll: Coll,
    debugging: Debugging,
    io: Io,
    launcher: Launcher,
    dynamic: Dynamic,
    network: Network,
    op: Op,
    rma: Rma,
    tools: Tools,
    startup: Startup,
    transport: Transport,
    wrappers: Wrappers,
}
