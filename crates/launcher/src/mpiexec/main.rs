//! `mpiexec`: starts a job on this machine or on a cluster, and sees it to its end.
//!
//! | Module | Job |
//! |---|---|
//! | `options`, `flags`, `manual` | The command line, and its help in every form |
//! | `variables` | The variables of other launchers |
//! | `plan` | From those to a place for each rank |
//! | `hosts` | Host lists, allocations, and which rank goes where |
//! | `policy`, `pins` | How a host is to place and bind its ranks |
//! | `supervisor` | The event loop, and how a job starts and ends |
//! | `server` | The PMI-1 server |
//! | `output`, `label`, `input` | The standard streams |
//! | `node` | One host's processes, pipes and sockets |
//! | `protocol` | What the supervisor and the nodes tell each other |
//! | `remote` | The agents that run the nodes of other hosts |
//! | `program`, `wrappers` | A program's file, folder and environment, and what it runs under |
//! | `mpir` | The table in which debuggers find the ranks |
//! | `signals`, `events` | What wakes an event loop |

mod events;
mod flags;
mod hosts;
mod input;
mod label;
mod manual;
mod mpir;
mod node;
mod options;
mod output;
mod pins;
mod plan;
mod policy;
mod program;
mod protocol;
mod remote;
mod server;
mod signals;
mod supervisor;
mod ties;
mod variables;
mod wrappers;

use std::io::{self, Write};
use std::process::ExitCode;

use options::{Action, Options};
use supervisor::Supervisor;

/// Front ends search this for a family, and choose their flags by the first that they find. So it names one, that of
/// the default ABI, in the words of its launcher.
const VERSION: &str = concat!(
    "mpiexec (Skein MPI) ",
    env!("CARGO_PKG_VERSION"),
    "\nHYDRA build details: it is not MPICH's launcher, but takes its flags\n    Version: 5.0.2\n"
);

/// Why a job did not start, and the status to exit with.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
struct Failure {
    status: u8,
    message: String,
}

impl Failure {
    /// A mistake in the command line or the settings.
    fn usage(message: String) -> Self {
        Self { status: 2, message }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let advice = match error.raw_os_error() {
            Some(libc::EMFILE) => "; mpiexec needs three open files for each rank, so raise `ulimit -n`",
            Some(libc::EAGAIN) => "; the limit on processes (`ulimit -u`, or the cgroup's) may be too low",
            _ => "",
        };
        Self { status: 1, message: format!("cannot start the job: {error}{advice}") }
    }
}

impl From<nix::Error> for Failure {
    fn from(errno: nix::Error) -> Self {
        io::Error::from(errno).into()
    }
}

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|failure| {
        say(&failure.message);
        failure.status
    }))
}

fn run() -> Result<u8, Failure> {
    let options = Options::parse(std::env::args_os().skip(1).collect()).map_err(Failure::usage)?;
    options.notes.iter().filter(|_| !options.is_quiet).for_each(|note| say(note));
    let print = |text: String| Ok(io::stdout().write_all(text.as_bytes()).is_err().into());
    match options.action {
        Action::Describe(form) => print(form.text()),
        Action::Version => print(VERSION.into()),
        Action::Run => Supervisor::for_job(options)?.run(),
        Action::ServeAsAgent => remote::agent::run(),
        Action::ServeSingleton => Supervisor::for_singleton(options)?.run(),
    }
}

/// Prints a message while no rank runs. Later ones go through `Output::say`.
fn say(message: &str) {
    // There is nowhere to report that standard error cannot be written.
    let _ = writeln!(io::stderr(), "skein: {message}");
}
