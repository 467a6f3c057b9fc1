//! Starts jobs: the command line's, and those that ranks spawn.
//!
//! No rank of a job starts until all its hosts have agents.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Instant;
use std::{env, io};

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{Pid, fork};
use skein_pmi::spawn::Part;
use skein_settings::Settings;

use super::Supervisor;
use crate::Failure;
use crate::hosts::layout::{Hosts, Places};
use crate::hosts::{self, HERE};
use crate::input::Relay;
use crate::label::Label;
use crate::node::Node;
use crate::options::{Action, App, MAX_RANKS, Options};
use crate::output::{Output, Route};
use crate::plan::{self, Plan, Universe};
use crate::policy::Policy;
use crate::program::{Recipe, check_settings};
use crate::protocol::{Order, Seat, Share};
use crate::remote::Remotes;
use crate::server::{ConnectionId, Server, Stage};
use crate::signals::Signals;

/// A job whose start is not complete: it waits for agents or, if spawned, for its ranks to initialise. Until then a
/// parent has no answer, and may yet be told that it failed.
pub struct Launch {
    job: usize,
    parent: Option<ConnectionId>,
    /// By host, until they are sent.
    shares: BTreeMap<usize, Share>,
}

impl Supervisor {
    /// Starts the job of the command line.
    pub fn for_job(mut options: Options) -> Result<Self, Failure> {
        let mut recipes = Vec::from_iter(options.apps.iter().map(|app| Recipe::new(app, &options)));
        let mut reported = Vec::new();
        let settings = check_settings(&mut recipes, &options, &mut reported, crate::say)?;
        let Plan { hosts, places, policy, universe_size } =
            Plan::new(&mut options, &recipes[0], &settings).map_err(Failure::usage)?;
        if options.is_dry_run {
            return Err(Failure { status: 0, message: "as asked, no rank is started".into() });
        }
        let mut supervisor = Self { reported, ..Self::new(options, hosts, universe_size, &settings)? };
        supervisor.launch(recipes, &places, HashMap::new(), Some(policy), None);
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
        let hosts = Hosts::default();
        let universe_size = plan::universe_size(&options, &hosts, 1);
        let mut supervisor = Self { singleton, reported, ..Self::new(options, hosts, universe_size, &settings)? };
        supervisor.server.add_job(&[vec![HERE]], HashMap::new(), None);
        supervisor.node.adopt(socket, 0)?;
        Ok(supervisor)
    }

    fn new(options: Options, hosts: Hosts, universe_size: Universe, settings: &Settings) -> Result<Self, Failure> {
        let signals = Signals::take_over()?;
        let node = Node::new(signals.inherited_mask, false)?;
        let timeout = options.timeout.or(settings.launcher.timeout).filter(|limit| !limit.is_zero());
        let mut server = Server::new(node.name(), hosts.len(), universe_size)?;
        server.deaths.are_tolerated = settings.launcher.fault_tolerance && options.action == Action::Run;
        Ok(Self {
            server,
            survival: Default::default(),
            remotes: Remotes::new(settings.launcher.clone(), options.reach.clone()),
            output: Output::new(&options.streams)?,
            input: None,
            singleton: None,
            launches: Vec::new(),
            reported: Vec::new(),
            grace: settings.launcher.grace,
            timeout: timeout.map(|limit| (limit, Instant::now() + limit)),
            results: Default::default(),
            end: Default::default(),
            parts: Default::default(),
            places: Default::default(),
            clients: super::Clients::new(settings.debugging.attaching),
            debugger: super::Debugger::new(options.debug),
            hosts,
            node,
            options,
            signals,
        })
    }

    /// Begins the job that a rank asks for. If that fails, nothing of it stays and the other jobs go on.
    pub(super) fn spawn(&mut self, parent: ConnectionId, parts: Vec<Part>) -> Result<(), Failure> {
        let size = parts.iter().fold(0usize, |size, part| size.saturating_add(part.program.count));
        if size == 0 || size > MAX_RANKS - self.server.living() {
            return Err(Failure::usage(format!("cannot add {size} ranks: mpiexec runs at most {MAX_RANKS} at a time")));
        }
        if self.end.has_begun() {
            return Err(Failure::usage("the job is ending".into()));
        }
        let text = |text: &std::ffi::OsString| text.to_string_lossy().into_owned();
        let keys = parts.iter().flat_map(|part| &part.preput).map(|(key, value)| (text(key), text(value))).collect();
        let apps = parts.into_iter().map(|part| spawned_app(part.program)).collect::<Result<Vec<_>, _>>();
        let (apps, mut load) = (apps.map_err(Failure::usage)?, self.server.load());
        if apps.iter().all(|app| app.hosts.is_none()) {
            self.avoid_lost_hosts(&mut load);
        }
        let places = apps.iter().map(|app| self.hosts.for_spawn(app, parent.0, &mut load));
        let places = places.collect::<Result<Vec<_>, _>>().map_err(Failure::usage)?;
        let mut recipes = Vec::from_iter(apps.iter().map(|app| Recipe::new(app, &self.options)));
        check_settings(&mut recipes, &self.options, &mut self.reported, |warning| self.output.say(warning))?;
        self.launch(recipes, &places, keys, None, Some(parent));
        Ok(())
    }

    fn launch(
        &mut self,
        recipes: Vec<Recipe>,
        places: &[Places],
        keys: HashMap<String, String>,
        policy: Option<Policy>,
        parent: Option<ConnectionId>,
    ) {
        let job = self.server.add_job(places, keys, parent);
        let template = Share {
            job,
            size: self.server.processes(job).len(),
            recipes,
            seats: Vec::new(),
            folder: None,
            policy,
            report_bindings: self.options.report_bindings,
            relays_input: false,
            is_held: job == 0 && self.debugger.holds_ranks,
            survives_deaths: self.server.deaths.are_tolerated,
            address: None,
            secret: self.server.secret.clone(),
        };
        let mut launch = Launch { job, parent, shares: BTreeMap::new() };
        let outcome = self.divide(&template, places, &mut launch.shares).and_then(|()| self.summon(&launch));
        self.launches.push(launch);
        outcome.unwrap_or_else(|failure| self.on_failure_to_start(job, failure));
    }

    fn divide(&mut self, job: &Share, places: &[Places], shares: &mut BTreeMap<usize, Share>) -> Result<(), Failure> {
        let seats = places.iter().enumerate().flat_map(|(appnum, hosts)| hosts.iter().map(move |host| (appnum, *host)));
        for ((rank, (appnum, host)), process) in seats.enumerate().zip(self.server.processes(job.job)) {
            let reads_input = job.job == 0 && self.options.readers.contains(rank);
            let streams = self.open_streams(process, host, reads_input)?;
            let folder = || env::current_dir().ok().filter(|_| host != HERE).map(Into::into);
            let share = shares.entry(host).or_insert_with(|| Share { folder: folder(), ..job.clone() });
            if let Some(policy) = &mut share.policy {
                policy.pinning.pins.extend(self.options.pins_by_rank.get(rank).cloned());
            }
            let wrappers = self.options.wrappers.iter().filter(|it| job.job == 0 && it.ranks.contains(rank));
            let wrapper = wrappers.flat_map(|wrapper| wrapper.words.clone()).collect();
            share.seats.push(Seat { process, rank, appnum, streams, reads_input, wrapper });
        }
        let readers = |share: &Share| share.seats.iter().filter(|seat| seat.reads_input).count();
        let has_several = shares.values().map(readers).sum::<usize>() > 1;
        for (host, share) in shares {
            share.relays_input = readers(share) > 0 && (has_several || *host != HERE);
        }
        Ok(())
    }

    fn summon(&mut self, launch: &Launch) -> Result<(), Failure> {
        let hosts = launch.shares.keys().map(|host| (self.hosts.name(*host).to_owned(), *host)).collect();
        let start = |command| self.node.start_helper(command, self.output.helper_stream());
        self.remotes.summon(hosts, start).map_err(|message| Failure { status: 1, message })
    }

    /// Starts the ranks of each job whose hosts are all ready.
    pub(super) fn advance_launches(&mut self) {
        if self.end.has_begun() {
            let unstarted = self.launches.iter().filter(|launch| !launch.shares.is_empty());
            for job in Vec::from_iter(unstarted.map(|launch| launch.job)) {
                self.on_failure_to_start(job, Failure::usage("the job is ending".into()));
            }
        }
        let is_ready = |launch: &&mut Launch| launch.shares.keys().all(|host| self.remotes.is_ready(*host));
        let ready = self.launches.iter_mut().filter(is_ready).flat_map(|launch| std::mem::take(&mut launch.shares));
        let ready = Vec::from_iter(ready);
        let relayed = BTreeSet::from_iter(ready.iter().filter(|(_, share)| share.relays_input).map(|(host, _)| *host));
        if !relayed.is_empty() {
            match Relay::new(relayed) {
                Ok(relay) => self.input = Some(relay),
                Err(error) => self.on_failure_to_start(0, error.into()),
            }
        }
        // This host is last, since it keeps us busy.
        for (host, share) in ready.into_iter().rev() {
            self.remotes.flush();
            if !self.server.has_ended(share.seats[0].process) {
                self.order(host, Order::Start(Box::new(Share { address: self.remotes.address(host), ..share })));
            }
        }
        self.launches.retain(|launch| launch.parent.is_some() || !launch.shares.is_empty());
    }

    /// Answers the parents of the jobs whose ranks have all initialised.
    pub(super) fn answer_spawns(&mut self) {
        let is_up = |launch: &mut Launch| {
            self.server.processes(launch.job).all(|process| self.server.stage(process) != Stage::Outside)
        };
        for parent in Vec::from_iter(self.launches.extract_if(.., is_up).filter_map(|launch| launch.parent)) {
            self.server.answer_spawn(parent, Ok(()));
        }
    }

    /// Whether a parent still waits to hear of a job.
    pub(super) fn is_being_spawned(&self, job: usize) -> bool {
        self.launches.iter().any(|launch| launch.job == job && launch.parent.is_some())
    }

    pub(super) fn on_unreachable(&mut self, host: usize, why: &str) {
        self.output.catch_up_with_helpers();
        let waiting = self.launches.iter().filter(|launch| launch.shares.contains_key(&host));
        for job in Vec::from_iter(waiting.map(|launch| launch.job)) {
            let message = format!("cannot start ranks on {}: {why}", self.hosts.name(host));
            self.on_failure_to_start(job, Failure { status: 1, message });
        }
    }

    /// Kills what has started of a job, and forgets its ranks so that their deaths are not reported. A parent is told,
    /// and otherwise all ends.
    pub(super) fn on_failure_to_start(&mut self, job: usize, failure: Failure) {
        let launch = self.launches.extract_if(.., |launch| launch.job == job).next();
        self.order_all(Order::Discard(self.server.processes(job)));
        self.server.processes(job).for_each(|process| self.server.note_end(process));
        match launch.and_then(|launch| launch.parent) {
            Some(parent) => self.server.answer_spawn(parent, Err(failure.message)),
            None if job == 0 => self.give_up(failure),
            // Another host has failed first.
            None => {}
        }
        self.send_replies();
    }

    fn open_streams(&mut self, process: usize, host: usize, may_prompt: bool) -> Result<[usize; 2], Failure> {
        let ((job, rank), start) = (self.server.place(process), Instant::now());
        let Options { label, files, streams, .. } = &self.options;
        // Alone, Open MPI's stamp is followed by the stream.
        let label =
            [streams.stamp, if label.is_empty() && streams.stamp.starts_with('[') { "<%s>:" } else { label }].concat();
        let mut route = |index: usize| -> Result<_, Failure> {
            let stream = ["stdout", "stderr"][index];
            let expand = |pattern: &str| expand(pattern, job, rank, (host, self.hosts.name(host)), stream);
            let mut open = |pattern: &Option<String>| -> Result<_, Failure> {
                let Some(path) = pattern.as_deref().filter(|_| job == 0).map(expand) else { return Ok(None) };
                let folder = Path::new(&path).parent().map_or(Ok(()), fs::create_dir_all);
                let file = folder.and_then(|()| File::create(&path));
                let file = file.map_err(|error| Failure::usage(format!("cannot create {path}: {error}")))?;
                Ok(Some(self.output.sink(file)?))
            };
            let (file, copy) = (open(&files[index])?, open(&streams.copies[index])?);
            // The elements of both streams are in one document.
            let sink = file.unwrap_or(self.output.standard[if streams.is_xml { 0 } else { index }]);
            let label = if streams.is_xml { Label::Xml { stream, rank } } else { Label::text(expand(&label), start) };
            Ok(Route { sink, label, copy })
        };
        let out = route(0)?;
        let err = if streams.is_merged { None } else { Some(route(1)?).filter(|err| *err != out) };
        let mut open = |route| self.output.stream(Some(process), host, route, may_prompt);
        let first = open(out);
        Ok([first, err.map_or(first, open)])
    }
}

fn expand(pattern: &str, job: usize, rank: usize, (number, host): (usize, &str), stream: &str) -> String {
    if !pattern.contains('%') {
        return pattern.into();
    }
    let text = pattern.replace("%r", &rank.to_string()).replace("%g", &(job + 1).to_string());
    text.replace("%s", stream).replace("%p", &number.to_string()).replace("%h", host)
}

/// Reads the hints that the standard reserves for spawning, `hostfile`, and Open MPI's `env`, which has a `NAME=VALUE`
/// on each line.
fn spawned_app(program: skein_pmi::spawn::Program) -> Result<App, String> {
    let words = [program.command].into_iter().chain(program.arguments).collect();
    let mut app = App { count: Some(program.count), words, ..App::default() };
    for (key, value) in program.info {
        let named = |why| format!("the {} hint {why}", key.display());
        match key.to_str().unwrap_or_default() {
            "wdir" => app.folder = Some(value),
            "path" => app.path = Some(value),
            "host" | "hosts" => app.hosts = Some(hosts::from_list(&value.to_string_lossy()).map_err(named)?),
            "hostfile" => app.hosts = Some(hosts::from_file(value.as_ref()).map_err(named)?),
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
