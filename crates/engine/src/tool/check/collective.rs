//! Whether the ranks agree on a collective.
//!
//! Ahead of the collective, every rank gets every other's [`Statement`] and compares it with its own arguments. Where
//! each pair of ranks has counts of its own, a second exchange follows, in the pattern of the data. Both are
//! nonblocking whatever the form of the call, so that a blocking call meets a nonblocking one and is found out.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::coll::Purpose;
use crate::coll::plain::{Gathering, Maybe};
use crate::coll::{Blocks, Call, Collective, Form, Operation, Outline, Root, Sizes};
use crate::datatype::{Buffer, Digest};
use crate::object::Comm;
use crate::op::Builtin;
use crate::progress::check::{self, CallName};
use crate::progress::{self, TaskState};
use crate::runtime;

/// Many ranks find the same mistake. Higher ones wait a few times this long, by when a lower one has ended the job.
const COURTESY: Duration = Duration::from_millis(150);

/// The comparisons that go on in the background.
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

/// The signature and length of a block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Amount(Digest, usize);

impl Amount {
    fn of(buffer: Buffer) -> Self {
        Self(Digest::of(buffer.datatype(), buffer.bytes()), buffer.bytes())
    }

    /// Those of many blocks, which are mostly alike.
    fn of_each<'a>(blocks: impl Iterator<Item = Option<Buffer<'a>>>) -> Vec<Option<Self>> {
        let mut last: Option<(Buffer, Self)> = None;
        let mut amount = |block: Buffer<'a>| {
            last.take_if(|(like, _)| like.count() != block.count() || !like.datatype().same(block.datatype()));
            last.get_or_insert_with(|| (block, Self::of(block))).1
        };
        blocks.map(|block| block.map(&mut amount)).collect()
    }

    fn describe(self) -> String {
        self.0.describe(self.1)
    }
}

/// What a rank tells all the others.
#[derive(Clone, Copy)]
struct Statement {
    call: CallName,
    root: Option<Root>,
    /// `Some(None)` is one of the user's.
    op: Option<Option<Builtin>>,
    /// What it sends, if that is the same for all receivers. In an `MPI_Scatterv`, what it receives.
    amount: Option<Amount>,
    /// Its own bytes of a reduce-scatter.
    share: usize,
}

/// A [`Statement`] as it travels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Told {
    call: CallName,
    root: Maybe<usize>,
    op: Maybe<Maybe<u8>>,
    amount: Maybe<Amount>,
    share: usize,
}

impl Told {
    /// The roots that are no ranks.
    const CALLER: usize = usize::MAX;
    const BYSTANDER: usize = usize::MAX - 1;

    fn new(Statement { call, root, op, amount, share }: Statement) -> Self {
        let root = root.map(|root| match root {
            Root::Rank(rank) => rank,
            Root::Caller => Self::CALLER,
            Root::Bystander => Self::BYSTANDER,
        });
        let op = op.map(|op| Maybe::new(op.map(|builtin| builtin as u8)));
        Self { call, root: Maybe::new(root), op: Maybe::new(op), amount: Maybe::new(amount), share }
    }

    fn statement(self) -> Statement {
        let root = self.root.get().map(|root| match root {
            Self::CALLER => Root::Caller,
            Self::BYSTANDER => Root::Bystander,
            rank => Root::Rank(rank),
        });
        let op = self.op.get().map(|op| Builtin::ALL.get(usize::from(op.get()?)).copied());
        Statement { call: self.call, root, op, amount: self.amount.get(), share: self.share }
    }
}

/// The exchange of an amount with each partner.
struct Pairs {
    operation: Operation,
    _told: Vec<Maybe<Amount>>,
    heard: Vec<Maybe<Amount>>,
    /// Each partner's rank.
    sources: Vec<Option<usize>>,
}

struct Comparison {
    comm: Ref<Comm>,
    collective: Option<Collective>,
    mine: Statement,
    /// By partner: the amount that it should state.
    expected: Vec<Option<Amount>>,
    shares: Option<Sizes>,
    statements: Option<Gathering<Told>>,
    pairs: Option<Pairs>,
}

/// Compares this rank's next collective on `comm` with the others'. One that makes an object has no outline.
pub fn compare(call: &str, comm: &Ref<Comm>, outline: Option<&Outline>, form: Form) {
    if !skein_settings::get().tools.check_collectives {
        return;
    }
    let mut comparison = Comparison::start(call, comm, outline).unwrap_or_else(|error| runtime::fatal(&error));
    let is_over = |comparison: &mut Comparison| comparison.advance().unwrap_or_else(|error| runtime::fatal(&error));
    if form == Form::Blocking && skein_settings::get().tools.check_buffering {
        return progress::wait_out(|| is_over(&mut comparison));
    }
    UNFINISHED.fetch_add(1, Relaxed);
    progress::spawn(move || {
        if !is_over(&mut comparison) {
            return TaskState::Blocked(comparison.blockers());
        }
        UNFINISHED.fetch_sub(1, Relaxed);
        TaskState::Done
    });
}

/// Waits for the comparisons in the background.
pub fn settle() {
    progress::wait_out(|| UNFINISHED.load(Relaxed) == 0);
}

impl Comparison {
    fn start(call: &str, comm: &Ref<Comm>, outline: Option<&Outline>) -> Result<Self> {
        let mut mine = Statement { call: CallName::new(call), root: None, op: None, amount: None, share: 0 };
        let shares = outline.and_then(|outline| outline.shares.clone()).filter(|_| !comm.team.is_inter());
        let by_pairs =
            outline.filter(|outline| outline.collective == Collective::Alltoallv || outline.neighbors.is_some());
        let mut expected = Vec::new();
        if let Some(outline) = outline {
            let (stated, counterpart): (fn(&_, _) -> _, fn(&_, _) -> _) = match outline.collective {
                Collective::Scatterv => (Outline::incoming, Outline::outgoing),
                _ => (Outline::outgoing, Outline::incoming),
            };
            let partner = if let Some(Root::Rank(root)) = outline.root { root } else { 0 };
            mine.amount = by_pairs.is_none().then(|| stated(outline, partner)).flatten().map(Amount::of);
            (mine.root, mine.op) = (outline.root, outline.op.map(|op| op.builtin()));
            mine.share = shares.as_ref().map_or(0, |shares| shares.of(comm.team.rank()));
            expected = Amount::of_each((0..outline.sources()).map(|partner| counterpart(outline, partner)));
        }
        let statements = Some(Gathering::start(&comm.team, Told::new(mine), Purpose::Preparation)?);
        let pairs = by_pairs.map(|outline| Pairs::start(comm, outline)).transpose()?;
        let collective = outline.map(|outline| outline.collective);
        Ok(Self { comm: comm.clone(), collective, mine, expected, shares, statements, pairs })
    }

    /// Says whether it is over. A mistake may end the job.
    fn advance(&mut self) -> Result<bool> {
        if let Some(statements) = &mut self.statements {
            let all = match statements.poll() {
                None => return Ok(false),
                // The call itself reports it. The pairs have not begun.
                Some(Err(error)) if error.is_fault() => return Ok(true),
                Some(all) => all?,
            };
            let all: Vec<_> = all.into_iter().map(Told::statement).collect();
            self.statements = None;
            // Counts mean nothing until all are in the same call, with the same root.
            let others = || all.iter().enumerate();
            if let Some(mistake) = others().find_map(|(rank, theirs)| self.compare_calls(rank, theirs)) {
                // The ranks' messages no longer belong together, so there is no going on.
                self.give_way();
                check::fault(mistake);
            }
            self.report(others().find_map(|(rank, theirs)| self.compare_operations(rank, theirs)));
            self.report(others().find_map(|(rank, theirs)| self.compare_data(rank, theirs)));
        }
        let Some(pairs) = &mut self.pairs else { return Ok(true) };
        match pairs.operation.advance() {
            None => return Ok(false),
            Some(Err(error)) if error.is_fault() => return Ok(true),
            Some(outcome) => outcome?,
        }
        let Pairs { heard, sources, .. } = self.pairs.take().expect("it was just advanced");
        let compare =
            |partner: usize| self.compare_amounts(sources[partner]?, heard[partner].get()?, self.expected[partner]?);
        self.report((0..heard.len()).find_map(compare));
        Ok(true)
    }

    /// What an advance that did not finish waits for.
    fn blockers(&self) -> progress::Blockers {
        match &self.statements {
            Some(statements) => statements.blockers().collect(),
            None => self.pairs.iter().flat_map(|pairs| pairs.operation.blockers()).collect(),
        }
    }

    fn compare_calls(&self, rank: usize, theirs: &Statement) -> Option<String> {
        let (mine, me) = (&self.mine, self.comm.team.rank());
        if mine.call != theirs.call {
            return Some(self.contrast("calls", "called", mine.call, rank, "called", theirs.call));
        }
        if let Some((ours, others)) = mine.root.zip(theirs.root) {
            let agree = match (ours, others) {
                _ if !self.comm.team.is_inter() => ours == others,
                (Root::Rank(root), Root::Caller | Root::Bystander) => (root == rank) == (others == Root::Caller),
                (Root::Caller | Root::Bystander, Root::Rank(root)) => (root == me) == (ours == Root::Caller),
                _ => false,
            };
            let name = |root| match root {
                Root::Rank(rank) => rank.to_string(),
                Root::Caller => "MPI_ROOT".into(),
                Root::Bystander => "MPI_PROC_NULL".into(),
            };
            if !agree {
                return Some(self.contrast("roots", "gave root", name(ours), rank, "gave root", name(others)));
            }
        }
        None
    }

    fn compare_operations(&self, rank: usize, theirs: &Statement) -> Option<String> {
        let (ours, others) = self.mine.op.zip(theirs.op).filter(|(ours, others)| ours != others)?;
        let name = |op: Option<Builtin>| op.map_or("an operation of the program's", Builtin::name);
        Some(self.contrast("operations", "gave", name(ours), rank, "gave", name(others)))
    }

    fn compare_data(&self, rank: usize, theirs: &Statement) -> Option<String> {
        if let Some(ours) = self.shares.as_ref().map(|shares| shares.of(rank)).filter(|&ours| ours != theirs.share) {
            let (ours, others) = (format!("rank {rank} a share of {ours} bytes"), format!("{} bytes", theirs.share));
            return Some(self.contrast("counts", "gives", ours, rank, "takes", others));
        }
        self.compare_amounts(rank, theirs.amount?, self.expected[rank]?)
    }

    fn compare_amounts(&self, rank: usize, theirs: Amount, ours: Amount) -> Option<String> {
        let what = match ours.1 == theirs.1 {
            true if ours.0.matches(&theirs.0) || !skein_settings::get().tools.check_types => return None,
            true => "types",
            false => "counts or types",
        };
        let (we, they) = match self.collective {
            _ if self.mine.op.is_some() => ("gave", "gave"),
            Some(Collective::Scatterv) => ("sends", "expects"),
            _ => ("expects", "sends"),
        };
        Some(self.contrast(what, we, ours.describe(), rank, they, theirs.describe()))
    }

    fn contrast(
        &self,
        what: &str,
        we: &str,
        ours: impl ToString,
        rank: usize,
        they: &str,
        theirs: impl ToString,
    ) -> String {
        let (comm, me) = (check::name_of(&self.comm), self.comm.team.rank());
        let side = if self.comm.team.is_inter() { "remote " } else { "" };
        let (call, ours, theirs) = (self.mine.call, ours.to_string(), theirs.to_string());
        format!("{call}: {what} differ on {comm}: rank {me} {we} {ours}, but {side}rank {rank} {they} {theirs}")
    }

    fn report(&self, mistake: Option<String>) {
        if let Some(mistake) = mistake {
            if !skein_settings::get().tools.check_continue {
                self.give_way();
            }
            check::finding(mistake);
        }
    }

    fn give_way(&self) {
        thread::sleep(COURTESY * (self.comm.team.rank() + 1).ilog2());
    }
}

impl Pairs {
    /// Takes its place in the order of the collectives now, but sends nothing before it is advanced.
    fn start(comm: &Comm, outline: &Outline) -> Result<Self> {
        let told = Amount::of_each((0..outline.destinations()).map(|partner| outline.outgoing(partner)));
        let mut told: Vec<_> = told.into_iter().map(Maybe::new).collect();
        let mut heard = vec![Maybe::new(None); outline.sources()];
        let [send, receive] = [&mut told, &mut heard].map(|list| {
            // SAFETY: the lists have a block for each partner, and last as long as the operation.
            Blocks::Even(unsafe { Buffer::bytes_at(list.as_mut_ptr().cast(), size_of::<Maybe<Amount>>()) })
        });
        let call = match &outline.neighbors {
            Some(neighbors) => Call::new(Collective::NeighborAlltoall, send, receive).with_neighbors(neighbors.clone()),
            None => Call::new(Collective::Alltoall, send, receive),
        };
        let sources = (0..heard.len()).map(|partner| outline.source(partner)).collect();
        Ok(Self { operation: Operation::new(&comm.team, call, Form::Nonblocking)?, _told: told, heard, sources })
    }
}
