//! Starts a host's share of a job.

use std::env;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::unistd::Pid;
use skein_pmi::{ADDRESS_VARIABLE, PROCESS_VARIABLE, ROUTE_VARIABLE, SECRET_VARIABLE};
use skein_topology::Cpus;

use super::gpus::Gpus;
use super::placement::Placement;
use super::{Node, Rank, hold};
use crate::pins::Memory;
use crate::program::{CANNOT_RUN, Program};
use crate::protocol::{Report, Seat, Share};
use crate::{Failure, hosts, input};

/// The variables in which scripts written for MPICH and Open MPI look for the rank and the size.
const RANK_VARIABLES: [&str; 2] = ["PMI_RANK", "OMPI_COMM_WORLD_RANK"];
const SIZE_VARIABLES: [&str; 2] = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"];
/// The same, counting only the job's ranks on this host, also for MVAPICH and Cray's MPI.
const LOCAL_RANK_VARIABLES: [&str; 5] = [
    "MPI_LOCALRANKID",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_NODE_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PMI_LOCAL_RANK",
];
const LOCAL_SIZE_VARIABLES: [&str; 4] =
    ["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", "PMI_LOCAL_SIZE"];
/// Slurm gives this to a batch script too, from which all ranks would inherit a 0, and so take the same GPU.
const SLURM_LOCAL_RANK: &str = "SLURM_LOCALID";

impl Node {
    pub(super) fn start(&mut self, share: &Share) -> Result<(), Failure> {
        enter_folder(share)?;
        // A program of the job need not exist on hosts that do not run it.
        let programs = share.recipes.iter().enumerate().map(|(appnum, recipe)| {
            share
                .seats
                .iter()
                .any(|seat| seat.appnum == appnum)
                .then(|| Program::find(recipe, self.is_agent))
                .transpose()
        });
        let programs = programs.collect::<Result<Vec<_>, _>>()?;
        let gpus = self.place(share, programs.iter().flatten().next())?;
        self.family.expect(share.seats.len());
        let mut pids = vec![Vec::new(); programs.len()];
        for (index, seat) in share.seats.iter().enumerate() {
            let program = programs[seat.appnum].as_ref().expect("it has a seat");
            let wrapped = program.under(&seat.wrapper)?;
            let program = wrapped.as_ref().unwrap_or(program);
            let mut command = program.command();
            command.envs(RANK_VARIABLES.map(|name| (name, seat.rank.to_string())));
            command.envs(SIZE_VARIABLES.map(|name| (name, share.size.to_string())));
            command.envs(LOCAL_RANK_VARIABLES.map(|name| (name, index.to_string())));
            command.envs(LOCAL_SIZE_VARIABLES.map(|name| (name, share.seats.len().to_string())));
            command.envs(program.variable(SLURM_LOCAL_RANK).map(|_| (SLURM_LOCAL_RANK, index.to_string())));
            command.env(ADDRESS_VARIABLE, self.name()).env(PROCESS_VARIABLE, seat.process.to_string());
            command.env(SECRET_VARIABLE, &share.secret);
            command.envs(share.address.map(|address| (ROUTE_VARIABLE, address.to_string())));
            command.envs((share.job > 0).then_some(("PMI_SPAWNED", "1")));
            let placed = share.policy.as_ref().map(|_| index);
            command.envs(self.placement.variables(placed)).envs(gpus.variables(placed));
            if let Some(set_policy) = self.placement.memory(placed).map(Memory::setter) {
                let prepare = move || {
                    set_policy();
                    Ok(())
                };
                // SAFETY: it makes one system call.
                unsafe { command.pre_exec(prepare) };
            }
            if seat.reads_input {
                command.stdin(if share.relays_input { self.pipes.open_input()?.into() } else { input::for_reader()? });
            } else {
                command.stdin(Stdio::null());
            }
            let cpus = self.placement.binding(placed).cloned();
            let pid = self.start_rank(command, share, seat, &program.file, cpus.as_ref())?;
            pids[seat.appnum].push((seat.process, pid.as_raw()));
        }
        if share.job == 0 {
            let file = |program: Program| std::path::absolute(&program.file).unwrap_or(program.file).into();
            let files = programs.into_iter().zip(pids).filter_map(|(program, pids)| Some((file(program?), pids)));
            self.reports.push(Report::Started(files.collect()));
        }
        Ok(())
    }

    /// `first` is the first program that runs here.
    fn place(&mut self, share: &Share, first: Option<&Program>) -> Result<Gpus, Failure> {
        let Some(policy) = &share.policy else { return Ok(Gpus::default()) };
        let say = |note| self.reports.push(Report::Say(format!("on {}: {note}", hosts::own_name())));
        self.placement = Placement::new(policy, share, say);
        let gpus = policy.gpus.zip(first).map_or(Ok(Gpus::default()), |(each, program)| {
            Gpus::deal(each, &self.placement.bindings(share.seats.len()), |name| program.variable(name))
        });
        let gpus = gpus.map_err(Failure::usage)?;
        for (index, Seat { rank, .. }) in share.seats.iter().enumerate().filter(|_| share.report_bindings) {
            let seen = gpus.of(index).map(|list| format!(", and sees GPUs {list}")).unwrap_or_default();
            self.reports.push(Report::Say(format!("rank {rank} {}{seen}", self.placement.describe(index))));
        }
        Ok(gpus)
    }

    fn start_rank(
        &mut self,
        mut command: Command,
        share: &Share,
        seat: &Seat,
        file: &Path,
        cpus: Option<&Cpus>,
    ) -> Result<Pid, Failure> {
        let &Seat { process, streams, .. } = seat;
        let stdout = self.pipes.add(streams[0])?;
        // One pipe for both keeps their order.
        let stderr = if streams[0] == streams[1] { stdout.try_clone()? } else { self.pipes.add(streams[1])? };
        command.stdout(stdout).stderr(stderr);
        let (ours, theirs) = UnixStream::pair()?;
        self.adopt(ours, process)?;
        let record = self.started;
        self.records.iter().for_each(|records| records.offer(&mut command, record));
        self.journals.iter().for_each(|journals| journals.offer(&mut command, record));
        if share.is_held {
            hold::prepare(&mut command);
        }
        let pid = self.family.start(command, share.job, theirs.into(), cpus).map_err(|error| {
            let reason = match error.raw_os_error() {
                Some(libc::EMFILE | libc::EAGAIN) => return error.into(),
                Some(libc::ENOENT) => "its interpreter is missing, or its first line ends in a carriage return".into(),
                _ => error.to_string(),
            };
            Failure { status: CANNOT_RUN, message: format!("cannot run {}: {reason}", file.display()) }
        })?;
        self.started += 1;
        self.survives_deaths |= share.survives_deaths;
        if share.is_held {
            hold::stop(pid);
        }
        self.running.insert(pid, Rank { process, streams, record, place: [share.job, seat.rank, share.size] });
        Ok(pid)
    }
}

/// Goes to the launcher's working folder. A host may lack that if every program has a folder of its own.
fn enter_folder(share: &Share) -> Result<(), Failure> {
    let Some(folder) = &share.folder else { return Ok(()) };
    let has_own =
        |seat: &Seat| share.recipes[seat.appnum].folder.as_ref().is_some_and(|own| Path::new(own).is_absolute());
    match env::set_current_dir(folder) {
        Err(error) if !share.seats.iter().all(has_own) => Err(Failure::usage(format!(
            "cannot start in {}: {error}; name a folder that every host has with -wdir",
            folder.display()
        ))),
        _ => Ok(()),
    }
}
