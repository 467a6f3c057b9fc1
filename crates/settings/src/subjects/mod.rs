//! The declarations, a file for each subject. A subject's doc comment is its heading in the manual.

mod coll;
mod debugging;
mod dynamic;
mod gpu;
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
    gpu: Gpu,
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
