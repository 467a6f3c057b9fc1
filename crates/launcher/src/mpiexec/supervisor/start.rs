//! Starts jobs: the command line's, and those that ranks spawn.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{Pid, fork};
use skein_pmi::spawn::Part;
use skein_pmi::{ADDRESS_VARIABLE, PROCESS_VARIABLE};
use skein_settings::Settings;

use super::Supervisor;
use crate::family::Family;
use crate::options::{App, MAX_RANKS, Options, UniverseSize};
use crate::output::Output;
use crate::placement::Placement;
use crate::program::{CANNOT_RUN, Program, check_settings};
use crate::server::Server;
use crate::signals::Signals;
use crate::{Failure, hosts, input};

/// The variables in which scripts written for MPICH and Open MPI look for the rank and the size.
const RANK_VARIABLES: [&str; 5] =
    ["PMI_RANK", "MPI_LOCALRANKID", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK"];
const SIZE_VARIABLES: [&str; 4] = ["PMI_SIZE", "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"];

impl Supervisor {
    /// Starts the job of the command line.
    pub fn for_job(options: Options) -> Result<Self, Failure> {
        let mut programs = options.apps.iter().map(|app| Program::new(app, &options)).collect::<Result<Vec<_>, _>>()?;
        let mut reported = Vec::new();
        let settings = check_settings(&mut programs, &options, &mut reported, crate::say)?;
        let size = programs.iter().map(|program| program.count).sum();
        let placement = Placement::new(options.binding.unwrap_or(settings.launcher.bind), size, options.units_per_rank);
        if options.report_bindings {
            for rank in 0..size {
                let cpus = placement.ranks.get(rank);
                crate::say(&cpus.map_or(format!("rank {rank} is not bound"), |cpus| {
                    format!("rank {rank} is bound to CPUs {cpus:?}")
                }));
            }
        }
        let mut supervisor = Self { placement, reported, ..Self::new(options, &settings)? };
        if let Err(failure) = supervisor.start_job(&programs, HashMap::new()) {
            supervisor.on_failure_to_start(failure);
        }
        Ok(supervisor)
    }

    /// Serves the program at the other end of standard input, which was started alone and now wants to spawn.
    pub fn for_singleton(options: Options) -> Result<Self, Failure> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let peer = getsockopt(&socket, sockopt::PeerCredentials)
            .map_err(|_| Failure::usage("--singleton is for the library, which passes a socket".into()))?;
        // SAFETY: no other thread has started. Going on as a grandchild keeps us out of the program's calls of `wait`.
        if unsafe { fork() }?.is_parent() {
            std::process::exit(0);
        }
        let mut reported = Vec::new();
        let settings = check_settings(&mut [], &options, &mut reported, |_| ())?;
        let singleton = Some(Pid::from_raw(peer.pid()));
        let mut supervisor = Self { singleton, reported, ..Self::new(options, &settings)? };
        supervisor.server.add_job([0].into_iter(), HashMap::new());
        supervisor.server.add_connection(socket, Some(0))?;
        Ok(supervisor)
    }

    fn new(options: Options, settings: &Settings) -> Result<Self, Failure> {
        let signals = Signals::take_over()?;
        // This counts the cgroup's quota as well as the affinity mask.
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let universe_size = match options.universe {
            UniverseSize::Unknown => None,
            UniverseSize::Cpus => Some(cpus),
            UniverseSize::Given(size) => Some(size),
        };
        let timeout = options.timeout.or(settings.launcher.timeout).filter(|limit| !limit.is_zero());
        Ok(Self {
            family: Family::new(signals.inherited_mask)?,
            server: Server::new(cpus, universe_size)?,
            output: Output::new()?,
            placement: Placement::default(),
            running: HashMap::new(),
            singleton: None,
            spawns: Vec::new(),
            reported: Vec::new(),
            grace: settings.launcher.grace,
            timeout: timeout.map(|limit| (limit, Instant::now() + limit)),
            end: Default::default(),
            options,
            signals,
        })
    }

    /// Starts the job that a rank asks for. If that fails, nothing of it stays and the other jobs go on.
    pub(super) fn spawn(&mut self, parts: Vec<Part>) -> Result<Range<usize>, Failure> {
        let size = parts.iter().fold(0usize, |size, part| size.saturating_add(part.program.count));
        if size == 0 || size > MAX_RANKS - self.server.living() {
            return Err(Failure::usage(format!("cannot add {size} ranks: mpiexec runs at most {MAX_RANKS} at a time")));
        }
        if self.end.has_begun() {
            return Err(Failure::usage("the job is ending".into()));
        }
        let text = |text: &std::ffi::OsString| text.to_string_lossy().into_owned();
        let keys = parts.iter().flat_map(|part| &part.preput).map(|(key, value)| (text(key), text(value))).collect();
        let programs = parts.into_iter().map(|part| Program::new(&spawned_app(part.program)?, &self.options));
        let mut programs = programs.collect::<Result<Vec<_>, _>>()?;
        check_settings(&mut programs, &self.options, &mut self.reported, |warning| self.output.say(warning))?;
        self.start_job(&programs, keys)
    }

    fn start_job(&mut self, programs: &[Program], keys: HashMap<String, String>) -> Result<Range<usize>, Failure> {
        let appnums =
            || programs.iter().enumerate().flat_map(|(appnum, program)| std::iter::repeat_n(appnum, program.count));
        let processes = self.server.add_job(appnums(), keys);
        let size = processes.len();
        let outcome = processes
            .clone()
            .zip(appnums())
            .try_for_each(|(process, appnum)| self.start_rank(process, size, &programs[appnum]));
        outcome.inspect_err(|_| self.discard_job(processes.clone())).map(|()| processes)
    }

    /// Kills a job that could not start, and forgets its ranks so that their deaths are not reported.
    pub(super) fn discard_job(&mut self, processes: Range<usize>) {
        for (pid, _) in self.running.extract_if(|_, process| processes.contains(process)) {
            // It has not been reaped, so the group exists.
            let _ = killpg(pid, Signal::SIGKILL);
        }
        processes.for_each(|process| self.server.note_end(process));
    }

    fn start_rank(&mut self, process: usize, size: usize, program: &Program) -> Result<(), Failure> {
        let (job, rank) = self.server.place(process);
        let mut command = program.command();
        command.envs(RANK_VARIABLES.map(|name| (name, rank.to_string())));
        command.envs(SIZE_VARIABLES.map(|name| (name, size.to_string())));
        command.env(ADDRESS_VARIABLE, &self.server.address).env(PROCESS_VARIABLE, process.to_string());
        if job > 0 {
            command.env("PMI_SPAWNED", "1");
        }
        self.connect_streams(&mut command, process)?;
        let (ours, theirs) = UnixStream::pair()?;
        self.server.add_connection(ours, Some(process))?;
        let cpus = self.placement.ranks.get(process).map_or(&[][..], Vec::as_slice);
        let pid = self.family.start(command, theirs.into(), cpus).map_err(|error| {
            let reason = match error.raw_os_error() {
                Some(libc::EMFILE | libc::EAGAIN) => return error.into(),
                Some(libc::ENOENT) => "its interpreter is missing, or its first line ends in a carriage return".into(),
                _ => error.to_string(),
            };
            Failure { status: CANNOT_RUN, message: format!("cannot run {}: {reason}", program.file.display()) }
        })?;
        self.running.insert(pid, process);
        Ok(())
    }

    fn connect_streams(&mut self, command: &mut Command, process: usize) -> Result<(), Failure> {
        let (job, rank) = self.server.place(process);
        let is_reader = self.options.reader == Some(process);
        command.stdin(if is_reader { input::for_reader()? } else { Stdio::null() });
        let mut route = |index: usize, stream: &str| -> Result<_, Failure> {
            let expand = |pattern: &str| expand(pattern, job, rank, stream);
            let sink = match self.options.files[index].as_deref().filter(|_| job == 0).map(expand) {
                Some(path) => {
                    let file = File::create(&path)
                        .map_err(|error| Failure::usage(format!("cannot create {path}: {error}")))?;
                    self.output.sink(file)?
                }
                None => self.output.standard[index],
            };
            Ok((sink, expand(&self.options.label)))
        };
        let (out, err) = (route(0, "stdout")?, route(1, "stderr")?);
        let stdout = self.output.stream(process, out.0, out.1.clone(), is_reader)?;
        // One pipe for both keeps their order.
        let stderr =
            if out == err { stdout.try_clone()? } else { self.output.stream(process, err.0, err.1, is_reader)? };
        command.stdout(stdout).stderr(stderr);
        Ok(())
    }
}

fn expand(pattern: &str, job: usize, rank: usize, stream: &str) -> String {
    if !pattern.contains('%') {
        return pattern.into();
    }
    let text = pattern.replace("%r", &rank.to_string()).replace("%g", &(job + 1).to_string());
    text.replace("%s", stream).replace("%h", &hosts::own_name())
}

/// Reads the hints that the standard reserves for spawning, and Open MPI's `env`, which has a `NAME=VALUE` on each
/// line.
fn spawned_app(program: skein_pmi::spawn::Program) -> Result<App, Failure> {
    let words = [program.command].into_iter().chain(program.arguments).collect();
    let mut app = App { count: Some(program.count), words, ..App::default() };
    for (key, value) in program.info {
        match key.to_str().unwrap_or_default() {
            "wdir" => app.folder = Some(value.into()),
            "path" => app.path = Some(value),
            "host" | "hosts" => {
                hosts::slots_of_list(&value.to_string_lossy())
                    .map_err(|why| Failure::usage(format!("the host hint {why}")))?;
            }
            "env" => {
                let lines = value.to_string_lossy();
                let pairs = lines.lines().filter_map(|line| line.split_once('='));
                app.environment.extend(pairs.map(|(name, value)| (name.trim().into(), value.into())));
            }
            _ => {}
        }
    }
    Ok(app)
}
