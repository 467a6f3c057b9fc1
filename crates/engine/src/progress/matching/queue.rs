//! A queue in which the oldest entry with a given tag is found in constant time.
//!
//! The usual match is the first entry, which takes no hashing. Only when a search has to walk far does the queue
//! build an index, which chains the entries of each tag, and it keeps that until it is empty again.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

/// As a key, the tag of a receive that takes any.
pub const ANY_TAG: i32 = -1;

/// How far a search walks before it builds the index.
const LONGEST_WALK: usize = 8;

const NONE: u32 = u32::MAX;

/// Names an entry until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(u32);

#[derive(Clone, Copy)]
struct Links {
    older: u32,
    newer: u32,
}

/// Which of a node's two lists: all of its queue, or those with its tag.
const ALL: usize = 0;
const SAME_TAG: usize = 1;

#[derive(Clone, Copy)]
pub struct Node {
    links: [Links; 2],
    pub tag: i32,
    /// What the entry stands for.
    pub item: u32,
    /// Tells the older of two entries, also in different queues.
    pub order: u64,
}

/// The storage that a set of queues shares.
#[derive(Default)]
pub struct Nodes {
    nodes: Vec<Node>,
    /// The unused nodes, chained through their `item`s.
    free: Option<u32>,
    /// The order of the newest entry.
    pub pushed: u64,
    /// How many entries searches have looked at.
    pub steps: u64,
}

#[derive(Clone, Copy)]
struct List {
    oldest: u32,
    newest: u32,
}

#[derive(Default)]
pub struct Queue {
    all: List,
    index: Option<Box<Index>>,
}

/// The entries of each tag.
struct Index {
    tagged: FxHashMap<i32, List>,
    /// Those with [`ANY_TAG`], which every search has to consider.
    wild: List,
}

impl Default for List {
    fn default() -> Self {
        Self { oldest: NONE, newest: NONE }
    }
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl Nodes {
    #[cold]
    fn grow(&mut self) -> u32 {
        self.nodes.push(Node { links: [Links { older: NONE, newer: NONE }; 2], tag: 0, item: NONE, order: 0 });
        self.nodes.len() as u32 - 1
    }
}

impl List {
    #[inline(always)]
    fn oldest(&self) -> Option<NodeId> {
        (self.oldest != NONE).then_some(NodeId(self.oldest))
    }

    #[inline(always)]
    fn append(&mut self, nodes: &mut [Node], which: usize, id: u32) {
        nodes[id as usize].links[which] = Links { older: self.newest, newer: NONE };
        match nodes.get_mut(self.newest as usize) {
            Some(newest) => newest.links[which].newer = id,
            None => self.oldest = id,
        }
        self.newest = id;
    }

    #[inline(always)]
    fn unlink(&mut self, nodes: &mut [Node], which: usize, id: u32) {
        let Links { older, newer } = nodes[id as usize].links[which];
        *nodes.get_mut(older as usize).map_or(&mut self.oldest, |node| &mut node.links[which].newer) = newer;
        *nodes.get_mut(newer as usize).map_or(&mut self.newest, |node| &mut node.links[which].older) = older;
    }
}

impl Queue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.oldest == NONE
    }

    #[inline]
    pub fn oldest(&self) -> Option<NodeId> {
        self.all.oldest()
    }

    /// The entries, oldest first.
    pub fn iter<'a>(&self, nodes: &'a Nodes) -> impl Iterator<Item = &'a Node> + use<'a> {
        let node = |id: u32| nodes.nodes.get(id as usize);
        std::iter::successors(node(self.all.oldest), move |older| node(older.links[ALL].newer))
    }

    #[inline(always)]
    pub fn push(&mut self, nodes: &mut Nodes, tag: i32, item: u32) -> NodeId {
        nodes.pushed += 1;
        let id = nodes.free.unwrap_or_else(|| nodes.grow());
        let node = &mut nodes.nodes[id as usize];
        nodes.free = Some(node.item).filter(|&next| next != NONE);
        (node.tag, node.item, node.order) = (tag, item, nodes.pushed);
        self.all.append(&mut nodes.nodes, ALL, id);
        if let Some(index) = &mut self.index {
            index.add(nodes, id);
        }
        NodeId(id)
    }

    #[inline(always)]
    pub fn remove(&mut self, nodes: &mut Nodes, NodeId(id): NodeId) {
        self.all.unlink(&mut nodes.nodes, ALL, id);
        if self.index.is_some() {
            self.remove_from_index(nodes, id);
        }
        nodes.nodes[id as usize].item = nodes.free.replace(id).unwrap_or(NONE);
    }

    #[inline(never)]
    fn remove_from_index(&mut self, nodes: &mut Nodes, id: u32) {
        if self.is_empty() {
            self.index = None;
        } else if let Some(index) = &mut self.index {
            index.remove(nodes, id);
        }
    }

    /// The oldest entry whose tag is `tag` or [`ANY_TAG`].
    #[inline(always)]
    pub fn find(&mut self, nodes: &mut Nodes, tag: i32) -> Option<NodeId> {
        let oldest = self.oldest()?;
        nodes.steps += 1;
        if [tag, ANY_TAG].contains(&nodes[oldest].tag) { Some(oldest) } else { self.search(nodes, tag) }
    }

    #[inline(never)]
    fn search(&mut self, nodes: &mut Nodes, tag: i32) -> Option<NodeId> {
        if self.index.is_none() {
            let mut id = self.all.oldest;
            for _ in 0..LONGEST_WALK {
                id = nodes.nodes[id as usize].links[ALL].newer;
                nodes.steps += 1;
                if [tag, ANY_TAG].contains(&nodes.nodes.get(id as usize)?.tag) {
                    return Some(NodeId(id));
                }
            }
        }
        let index = self.index.get_or_insert_with(|| Box::new(Index::of(self.all, nodes)));
        nodes.steps += 1;
        match (index.tagged.get(&tag).and_then(List::oldest), index.wild.oldest()) {
            (Some(tagged), Some(wild)) => Some(if nodes[wild].order < nodes[tagged].order { wild } else { tagged }),
            (tagged, wild) => tagged.or(wild),
        }
    }
}

impl Index {
    #[cold]
    fn of(all: List, nodes: &mut Nodes) -> Self {
        let next = |nodes: &Nodes, id: u32| Some(nodes.nodes[id as usize].links[ALL].newer).filter(|&id| id != NONE);
        let len = std::iter::successors(Some(all.oldest), |&id| next(nodes, id)).count();
        let mut index =
            Self { tagged: FxHashMap::with_capacity_and_hasher(len, Default::default()), wild: List::default() };
        let mut cursor = Some(all.oldest);
        while let Some(id) = cursor {
            index.add(nodes, id);
            cursor = next(nodes, id);
        }
        index
    }

    #[inline(never)]
    fn add(&mut self, nodes: &mut Nodes, id: u32) {
        let tag = nodes.nodes[id as usize].tag;
        let chain = if tag == ANY_TAG { &mut self.wild } else { self.tagged.entry(tag).or_default() };
        chain.append(&mut nodes.nodes, SAME_TAG, id);
    }

    fn remove(&mut self, nodes: &mut Nodes, id: u32) {
        let tag = nodes.nodes[id as usize].tag;
        if tag == ANY_TAG {
            self.wild.unlink(&mut nodes.nodes, SAME_TAG, id);
        } else if let Entry::Occupied(mut chain) = self.tagged.entry(tag) {
            chain.get_mut().unlink(&mut nodes.nodes, SAME_TAG, id);
            if chain.get().oldest().is_none() {
                chain.remove();
            }
        }
    }
}
