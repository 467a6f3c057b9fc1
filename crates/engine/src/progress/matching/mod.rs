//! Which message goes to which receive: the posted and unexpected queues (MPI 4.1 §3.5).
//!
//! A context has a queue of each kind per source, one of receives from any source, and one of all unexpected
//! messages in order of arrival. A message takes the older of the first matches in its source's queue and the
//! wildcard queue; a receive looks in just one queue. So order is exact, and no cost grows with depth.
//!
//! This file knows receives and messages only as numbers.

pub mod queue;

use self::queue::{ANY_TAG, NodeId, Nodes, Queue};
use crate::object::{Space, Team, context};
use crate::sys::sparse::Sparse;
use crate::transport::Peer;
use crate::transport::packet::Envelope;

#[cfg(test)]
mod tests;

/// The messages that a receive or a probe takes.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub(super) context: u32,
    /// The source, and which process that is. `None` is any.
    pub(super) source: Option<(u32, Peer)>,
    pub(super) tag: i32,
    pub(super) lane: u8,
}

impl Pattern {
    /// `None` stands for any source, or any tag.
    #[inline(always)]
    pub fn new(team: &Team, space: Space, source: Option<usize>, tag: Option<i32>) -> Self {
        let source = source.map(|rank| (team.source(space, rank), team.remote_group().peer(rank)));
        Self { context: team.context(space), source, tag: tag.unwrap_or(ANY_TAG), lane: team.lane_number() }
    }

    /// A copy made field by field, which lets the original stay in registers.
    #[inline(always)]
    pub fn rebuilt(self) -> Self {
        Self { context: self.context, source: self.source, tag: self.tag, lane: self.lane }
    }

    #[inline(always)]
    pub(super) fn takes(&self, envelope: Envelope) -> bool {
        self.context == envelope.context
            && self.source.is_none_or(|(source, _)| source == envelope.source)
            && [envelope.tag, ANY_TAG].contains(&self.tag)
    }
}

/// Where a receive waits.
#[derive(Clone, Copy, Debug)]
pub struct Posting {
    context: u32,
    source: Option<u32>,
    node: NodeId,
}

/// Where a message waits.
#[derive(Clone, Copy, Debug)]
pub struct Filing {
    by_source: NodeId,
    by_arrival: NodeId,
}

#[derive(Default)]
struct SourceQueues {
    posted: Queue,
    unexpected: Queue,
}

#[derive(Default)]
struct ContextQueues {
    /// With its generation.
    id: u32,
    posted_any: Queue,
    arrivals: Queue,
    sources: Sparse<Option<Box<SourceQueues>>>,
}

#[derive(Default)]
pub struct Matching {
    /// By [`context::index`].
    contexts: Vec<Option<Box<ContextQueues>>>,
    receives: Nodes,
    messages: Nodes,
    posted: usize,
    /// With [`SLOW`].
    unexpected: usize,
}

/// Added to the count of unexpected messages, so that the one test of that keeps receives off their short cut.
const SLOW: usize = 1 << (usize::BITS - 1);

impl ContextQueues {
    #[inline(always)]
    fn known_source(&mut self, source: u32) -> Option<&mut SourceQueues> {
        self.sources.get_mut(source as usize)?.as_deref_mut()
    }

    #[inline(always)]
    fn source(&mut self, source: u32) -> &mut SourceQueues {
        if self.known_source(source).is_none() {
            self.add_source(source as usize);
        }
        self.known_source(source).expect("it was added")
    }

    #[cold]
    #[inline(never)]
    fn add_source(&mut self, source: usize) {
        *self.sources.entry(source) = Some(Box::default());
    }

    #[inline(always)]
    fn posted(&mut self, source: Option<u32>) -> &mut Queue {
        match source {
            Some(source) => &mut self.source(source).posted,
            None => &mut self.posted_any,
        }
    }
}

#[inline(always)]
fn queues(contexts: &mut [Option<Box<ContextQueues>>], id: u32) -> Option<&mut ContextQueues> {
    contexts.get_mut(context::index(id))?.as_deref_mut().filter(|queues| queues.id == id)
}

impl Matching {
    #[inline]
    pub fn posted(&self) -> usize {
        self.posted
    }

    #[inline]
    pub fn unexpected(&self) -> usize {
        self.unexpected & !SLOW
    }

    /// Whether a receive can be posted with no search and no check.
    #[inline(always)]
    pub fn may_post_at_once(&self) -> bool {
        self.unexpected == 0
    }

    /// From now on none can.
    pub fn post_slowly(&mut self) {
        self.unexpected |= SLOW;
    }

    pub fn posted_steps(&self) -> u64 {
        self.receives.steps
    }

    pub fn unexpected_steps(&self) -> u64 {
        self.messages.steps
    }

    /// Whether the context has queues. It needs them before anything is posted or filed.
    #[inline(always)]
    pub fn knows(&mut self, context: u32) -> bool {
        queues(&mut self.contexts, context).is_some()
    }

    /// A message that an earlier tenant of the context's slot left unmatched.
    pub fn leftover(&self, context: u32) -> Option<u32> {
        let oldest = self.contexts.get(context::index(context))?.as_ref()?.arrivals.oldest()?;
        Some(self.messages[oldest].item)
    }

    /// Gives the context empty queues. No [`Matching::leftover`] may remain.
    pub fn adopt(&mut self, context: u32) {
        let index = context::index(context);
        if self.contexts.len() <= index {
            self.contexts.resize_with(index + 1, || None);
        }
        **self.contexts[index].get_or_insert_default() = ContextQueues { id: context, ..Default::default() };
    }

    /// Drops the queues of the context's slot. No [`Matching::leftover`] may remain.
    pub fn forget(&mut self, context: u32) {
        self.contexts.get_mut(context::index(context)).map(Option::take);
    }

    /// Whether nothing waits that could come between the pattern and the next message from its source.
    #[inline(always)]
    pub fn is_clear(&mut self, pattern: &Pattern) -> bool {
        if self.posted + self.unexpected == 0 {
            return true;
        }
        let Some(queues) = queues(&mut self.contexts, pattern.context) else { return true };
        let is_clear = |queues: &mut SourceQueues| queues.posted.is_empty() && queues.unexpected.is_empty();
        queues.posted_any.is_empty()
            && pattern.source.is_some_and(|(source, _)| queues.known_source(source).is_none_or(is_clear))
    }

    /// Fails if the context has no queues.
    #[inline(always)]
    pub fn post(&mut self, pattern: &Pattern, receive: u32) -> Option<Posting> {
        let (context, source) = (pattern.context, pattern.source.map(|(source, _)| source));
        let queue = queues(&mut self.contexts, context)?.posted(source);
        self.posted += 1;
        Some(Posting { context, source, node: queue.push(&mut self.receives, pattern.tag, receive) })
    }

    /// The context, source and tag of a posted receive.
    pub fn sought_by(&self, posting: Posting) -> (u32, Option<u32>, i32) {
        (posting.context, posting.source, self.receives[posting.node].tag)
    }

    pub fn unpost(&mut self, posting: Posting) {
        self.posted -= 1;
        if let Some(queues) = queues(&mut self.contexts, posting.context) {
            queues.posted(posting.source).remove(&mut self.receives, posting.node);
        }
    }

    /// Removes the oldest receive that takes the message, provided that `confirm` then agrees.
    #[inline(always)]
    pub fn take_receive(&mut self, envelope: Envelope, confirm: impl FnOnce() -> bool) -> Option<u32> {
        let (queues, nodes) = (queues(&mut self.contexts, envelope.context)?, &mut self.receives);
        let mut found = queues.posted_any.find(nodes, envelope.tag).map(|node| (&mut queues.posted_any, node));
        if let Some(Some(source)) = queues.sources.get_mut(envelope.source as usize)
            && let Some(node) = source.posted.find(nodes, envelope.tag)
            && found.as_ref().is_none_or(|&(_, wild)| nodes[node].order < nodes[wild].order)
        {
            found = Some((&mut source.posted, node));
        }
        let (queue, node) = found.filter(|_| confirm())?;
        let receive = nodes[node].item;
        queue.remove(nodes, node);
        self.posted -= 1;
        Some(receive)
    }

    pub fn file(&mut self, envelope: Envelope, message: u32) -> Filing {
        let queues = queues(&mut self.contexts, envelope.context).expect("the context is known");
        self.unexpected += 1;
        Filing {
            by_arrival: queues.arrivals.push(&mut self.messages, envelope.tag, message),
            by_source: queues.source(envelope.source).unexpected.push(&mut self.messages, envelope.tag, message),
        }
    }

    pub fn unfile(&mut self, envelope: Envelope, filing: Filing) {
        let queues = queues(&mut self.contexts, envelope.context).expect("a filed message's context is known");
        self.unexpected -= 1;
        queues.arrivals.remove(&mut self.messages, filing.by_arrival);
        queues.source(envelope.source).unexpected.remove(&mut self.messages, filing.by_source);
    }

    /// How far the count that gives messages their [`Matching::order`] has come.
    pub fn filed(&self) -> u64 {
        self.messages.pushed
    }

    /// A number that rises with each message that is filed.
    pub fn order(&self, filing: Filing) -> u64 {
        self.messages[filing.by_arrival].order
    }

    /// All messages that the pattern takes, oldest first. This walks the queue.
    pub fn messages(&self, pattern: &Pattern) -> impl Iterator<Item = u32> {
        let queues = self.contexts.get(context::index(pattern.context)).and_then(Option::as_deref);
        let queue = queues.filter(|queues| queues.id == pattern.context).and_then(|queues| match pattern.source {
            Some((source, _)) => Some(&queues.sources.get(source as usize)?.as_ref()?.unexpected),
            None => Some(&queues.arrivals),
        });
        let nodes = queue.into_iter().flat_map(|queue| queue.iter(&self.messages));
        nodes.filter(|node| [node.tag, ANY_TAG].contains(&pattern.tag)).map(|node| node.item)
    }

    /// The oldest message that the pattern takes.
    #[inline(always)]
    pub fn find_message(&mut self, pattern: &Pattern) -> Option<u32> {
        let queues = queues(&mut self.contexts, pattern.context)?;
        let queue = match pattern.source {
            Some((source, _)) => &mut queues.known_source(source)?.unexpected,
            None => &mut queues.arrivals,
        };
        let node = if pattern.tag == ANY_TAG { queue.oldest() } else { queue.find(&mut self.messages, pattern.tag) }?;
        Some(self.messages[node].item)
    }
}
