//! One prompt over a gdb for each rank. `docs/troubleshooting/debugger.md` is its manual.
//!
//! | Module | Side | Job |
//! |---|---|---|
//! | `prompt` | Client | Reads commands, from scripts and the terminal |
//! | `session` | Client | Sends them to ranks, waits, and merges the answers |
//! | `ranks` | Client | Sets of ranks as text |
//! | `crew` | Delegate | The host's ranks: a thread for each, and what must happen while that waits |
//! | `rank` | Delegate | Carries out commands on one, and words the answers so that equal ranks give equal text |
//! | `gdb` | Delegate | gdb's machine interface |

pub(crate) mod crew;
mod gdb;
mod prompt;
mod rank;
mod ranks;
mod session;

pub use prompt::{Outcome, run};
