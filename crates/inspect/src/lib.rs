//! Looks into the ranks of a running job, for `skein status` and `skein debug`.
//!
//! A *client* is one of those commands. It reaches any node of a job at a socket, and the launcher then starts a
//! *delegate* for it on each host. Whatever the client says goes to all its delegates, and all that they say comes back.
//! The launcher only carries those lines, so nothing here can hold up a job's event loop.
//!
//! | Module | Job |
//! |---|---|
//! | [`wire`] | What they say |
//! | [`jobs`] | Finding a user's jobs, and talking to one |
//! | [`status`] | The client that shows what ranks are doing |
//! | [`debugger`] | The client with a prompt, and the delegate's gdbs |
//! | [`delegate`] | One host's part |
//! | `sample` | The stack of another process |

pub mod debugger;
pub mod delegate;
pub mod jobs;
mod sample;
pub mod status;
pub mod wire;
