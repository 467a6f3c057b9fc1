//! What the ranks of a job do through their launcher before they can send messages.
//!
//! A session needs no other rank: the process posts its card, and fetches another's when it first talks to that rank.
//!
//! In `MPI_Init` there are two rounds, each ending in a fence. In the first, each rank publishes its card. In the second, it checks
//! its card against rank 0's and its reach into the next rank of its host, and the host's first rank counts CPUs.
//! Unless the launcher gave all cards to all, some ranks also pack those of the next into a [`bundle`]. So a rank makes a
//! few requests in a job of any size, but for those, which fetch the cards of their host or bundle.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::mpsc;
use std::time::Duration;

use bytemuck::Zeroable;
use nix::unistd::{SysconfVar, sysconf};

use crate::base::error::{Error, Result};
use crate::coll;
use crate::error;
use crate::object::Group;
use crate::progress;
use crate::runtime::worker::{self, Role, Stop};
use crate::runtime::{self, Job};
use crate::transport::card::Card;
use crate::transport::peer::{self, NetworkName};
use crate::transport::shm::handover::{self, Door};
use crate::transport::{bundle, fabric};

/// The fingerprint of a rank that cannot start.
const TROUBLED: u64 = 0;

/// In a job up to this size, the CPUs are counted over all ranks. That finds hosts that are parts of one machine.
const SMALL_JOB: usize = 32;

/// How long a process that has nothing else to do sleeps before it looks whether the meeting is over.
const GLANCE: Duration = Duration::from_micros(200);

/// The card of a process that has started alone.
static POSTED: OnceLock<Card> = OnceLock::new();

/// Makes this process reachable by the others of its job. It waits for none of them, unless the launcher has no map or
/// passes nothing on without a fence.
pub fn start_alone(job: &Job) -> Result {
    job.explore()?;
    job.find_route(false)?;
    let (terms, network) = prepare(job)?;
    let mine = make_card(job, &Ok(terms?), network)?;
    report_problems(job);
    POSTED.get_or_init(|| mine);
    peer::settle(mine.address.job, [mine].iter());
    job.note_company(0);
    // There is no telling who will be unable to map this process's memory.
    if job.layout().mates.len() > 1 {
        handover::serve().unwrap_or_else(runtime::report);
    }
    if job.post(mine.bytes())? { Ok(()) } else { meet(job) }
}

/// The same with checks, which all ranks make together, once. The process may have started alone before.
pub fn meet(job: &Job) -> Result {
    if Card::are_published() {
        return Ok(());
    } else if !progress::is_open() {
        return hold_meeting(job);
    }
    // Another rank may need this one for a session's transfer before it can come.
    let (tell, outcome) = mpsc::channel();
    let attend = move |_: &Stop| drop(tell.send(hold_meeting(Job::get().expect("the lane is open"))));
    let meeting = worker::spawn("skein-meeting", Role::Worker, attend)
        .map_err(|why| error!(Other, "cannot start a thread: {why}"))?;
    loop {
        let pause = if progress::poll() { Duration::ZERO } else { GLANCE };
        if let Ok(outcome) = outcome.recv_timeout(pause) {
            meeting.stop(|| ());
            return outcome;
        }
    }
}

fn hold_meeting(job: &Job) -> Result {
    job.explore()?;
    job.find_route(true)?;
    let mut meeting = match POSTED.get() {
        Some(&mine) => Meeting::open(job, mine, shared_terms())?,
        None => {
            let (terms, network) = prepare(job)?;
            Meeting::open(job, make_card(job, &terms, network)?, terms).inspect(|_| report_problems(job))?
        }
    };
    let name = meeting.card(0)?.address.job;
    // Once the last fence has begun, a packet from another rank may arrive.
    peer::settle(name, meeting.cards.values());
    Card::note_published();
    meeting.close()
}

/// Opens the network if the job needs it. Gives this rank's terms or the reason why it cannot start, and its name there.
fn prepare(job: &Job) -> Result<(Result<String>, NetworkName)> {
    let terms = match skein_settings::reading().problems.iter().find(|problem| problem.is_fatal()) {
        Some(problem) => Err(error!(Other, "{problem}")),
        None => Ok(shared_terms()?),
    };
    let needs_network = terms.is_ok() && job.layout().spans_nodes();
    let network = if needs_network { fabric::open(job.route_hint()) } else { Ok(NetworkName::zeroed()) };
    Ok((network.clone().and(terms), network.unwrap_or(NetworkName::zeroed())))
}

fn make_card(job: &Job, terms: &Result<String>, network: NetworkName) -> Result<Card> {
    peer::create(job, terms.as_ref().map_or(TROUBLED, |terms| runtime::digest(&[terms.as_bytes()]).max(1)), network)
}

fn report_problems(job: &Job) {
    skein_settings::reading().problems.iter().filter(|_| job.rank == 0).for_each(runtime::report);
}

/// Waits until the member of `group` after this process has started, and ends the job if it never will or has other
/// settings. All members do that before they first meet, so each is checked by another.
pub(super) fn await_next_member(group: &Group) {
    if let Some(rank) = group.rank().filter(|_| !Card::are_published()) {
        group.peer((rank + 1) % group.size()).address();
    }
}

/// Makes this process reachable from other nodes, if it is not yet. Those who know its address need the new one.
pub fn open_network() -> Result {
    peer::set_network_name(fabric::open(Job::join()?.route_hint())?);
    progress::attach_network()
}

/// What all ranks must have in common, a line for each thing.
fn shared_terms() -> Result<String> {
    let settings = skein_settings::reading().shared().map(|entry| format!("{}={}\n", entry.name, entry.value));
    let selection = format!(
        "a choice of collective algorithms (SKEIN_COLL_* and the tuning table) with digest {:x}",
        coll::select::fingerprint()?
    );
    Ok(settings.chain([selection]).collect())
}

/// One rank's part in the two rounds.
struct Meeting<'a> {
    job: &'a Job,
    /// Those that this rank has seen.
    cards: BTreeMap<usize, Card>,
    /// Whether the launcher has kept the cards back. All ranks agree on that.
    needs_bundles: bool,
}

impl<'a> Meeting<'a> {
    /// The first round. `terms` are this rank's, or the reason why it cannot start.
    fn open(job: &'a Job, mine: Card, terms: Result<String>) -> Result<Self> {
        if job.rank == 0 {
            job.share("terms", terms.as_deref().unwrap_or_default().as_bytes())?;
        }
        let given = mine.publish(job)?;
        let needs_bundles = given.is_empty() && job.size > 1;
        let cards = given.into_iter().enumerate().chain([(job.rank, mine)]).collect();
        let mut meeting = Self { job, cards, needs_bundles };
        if let Some(objection) = meeting.objection(terms)? {
            // Usually many ranks have the same objection. Only the first of a run of them speaks.
            let previous = job.rank.checked_sub(1).map(|rank| meeting.card(rank)).transpose()?;
            if previous.is_none_or(|previous| previous.address.fingerprint != mine.address.fingerprint) {
                runtime::report(objection.message());
                // A round trip lets the launcher pass the message on before it ends the job.
                drop(job.fetch(0, "terms"));
                runtime::abort(1);
            }
            // The speaker never joins this fence, but PMIx may end it when the speaker has gone.
            drop(job.fence());
            runtime::abort(1);
        }
        Ok(meeting)
    }

    fn card(&mut self, rank: usize) -> Result<Card> {
        let card = self.cards.get(&rank).copied().map_or_else(|| Card::fetch_published(self.job, rank), Ok)?;
        self.cards.insert(rank, card);
        Ok(card)
    }

    /// Why this rank cannot be part of the job, if it cannot.
    fn objection(&mut self, terms: Result<String>) -> Result<Option<Error>> {
        let Ok(terms) = terms else { return Ok(terms.err()) };
        let rank = self.job.rank;
        let (mine, first) = (self.card(rank)?, self.card(0)?);
        if ![mine.address.fingerprint, TROUBLED].contains(&first.address.fingerprint) {
            let first = String::from_utf8_lossy(&self.job.fetch(0, "terms")?).into_owned();
            let (first, ours) =
                first.lines().zip(terms.lines()).find(|(first, ours)| first != ours).unwrap_or_default();
            return Ok(Some(error!(
                Other,
                "rank 0 has {first}, but rank {rank} has {ours}; all ranks must agree on that"
            )));
        }
        Ok(None)
    }

    /// The second round.
    fn close(&mut self) -> Result {
        let (job, layout) = (self.job, self.job.layout());
        let (mates, leader) = (&layout.mates, layout.mates[0]);
        let launcher = job.client().and_then(|client| client.launcher());
        let needs_survey = launcher.is_none() || layout.second_host.is_some();
        // The launcher's count of ranks includes other jobs', so it may change between two ranks' questions.
        let mut is_crowded = launcher.is_some_and(|launcher| launcher.ranks > launcher.cpus);
        if needs_survey && job.rank == leader && job.size > 1 {
            is_crowded |= self.survey()?;
            job.share("crowded", &[is_crowded.into()])?;
        }

        // The right to look into a process is transitive, so it is enough that each rank can look into the next.
        let next = mates.iter().copied().find(|&mate| mate > job.rank).unwrap_or(leader);
        let (mine, next) = (self.card(job.rank)?, self.card(next)?);
        // A container may have a name or a boot id of its own.
        if next.site.machine != mine.site.machine && next.site.host_name() != mine.site.host_name() {
            let (rank, host) = (next.address.rank, next.site.host_name());
            let text = "the launcher's map says that it is here; set SKEIN_NODE_MAP=exchange";
            runtime::fatal(&error!(Other, "rank {rank} is on {host}, but {text}"));
        }
        if self.needs_bundles {
            bundle::share(job, |rank| self.card(rank))?;
        }
        let door = (mates.len() > 1).then(|| Door::new(&mine.address));
        if job.any_mate("shut-out", door.is_some() && Door::is_needed_for(&next.address))? {
            door.map_or(Ok(()), Door::open)?;
        }
        if self.needs_bundles {
            Card::note_bundled();
        }
        let is_agreed = match needs_survey {
            true if job.rank == leader => is_crowded,
            true => job.fetch(leader, "crowded")? == [1],
            false => launcher.is_some_and(|launcher| mates.len() > launcher.cpus),
        };
        runtime::set_agreed_crowded(is_agreed);
        runtime::set_crowded(is_crowded || is_agreed);
        if is_agreed {
            let online = || sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1) as usize;
            runtime::set_ranks_per_cpu(mates.len() / launcher.map_or_else(online, |launcher| launcher.cpus).max(1));
        }
        Ok(())
    }

    /// Whether this machine's ranks outnumber their CPUs. A bound rank sees only its own.
    fn survey(&mut self) -> Result<bool> {
        let (job, mine) = (self.job, self.card(self.job.rank)?);
        let ranks = if job.size <= SMALL_JOB { Vec::from_iter(0..job.size) } else { job.layout().mates.clone() };
        let (mut here, mut all) = (0, skein_topology::allowed_cpus());
        let own = all.len();
        for rank in ranks {
            let card = self.card(rank)?;
            if card.site.machine == mine.site.machine {
                here += 1;
                all.extend(card.cpus());
            }
        }
        // The standard library's count is below the mask's only if a cgroup's quota is.
        let quota = std::thread::available_parallelism().map(usize::from).ok().filter(|&cpus| cpus < own);
        Ok(here > quota.unwrap_or(all.len()))
    }
}
