//! One member's part in one agreement. This file only decides; it neither sends nor looks.
//!
//! Votes are merged up a tree and the decision runs down it, as in the early returning agreement of Herault and others
//! (SC 2015). A member's parent is its nearest living ancestor. With none it is the lowest living member, the root.
//!
//! A member that has decided has returned, and only answers. So a parent *asks* each child that it adopts, and takes
//! over any decision that it hears of. Nobody listens to one whom it knows to be dead. Hence a member that has voted for
//! its subtree vouches that nobody living in there has decided, or will but through it.

#[cfg(test)]
mod tests;

use smallvec::SmallVec;

/// What members contribute. Merging is commutative, associative and idempotent.
pub trait Vote: Clone {
    fn merge(&mut self, other: &Self);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Note<V> {
    /// The merged votes of the sender's subtree.
    Up(V),
    Ask,
    /// The decision.
    Down(V),
}

type Members = SmallVec<[usize; 8]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Consensus<V> {
    me: usize,
    size: usize,
    /// How many children a member has while nobody is dead.
    radix: usize,
    /// All votes so far, or else the decision.
    pub value: V,
    is_decided: bool,
    /// Who has voted to this member, whom it has asked, and who has asked it.
    voters: Members,
    asked: Members,
    askers: Members,
    /// The parent to which it has voted.
    told: Option<usize>,
    /// Who told it the decision.
    informant: Option<usize>,
}

impl<V: Vote> Consensus<V> {
    pub fn new((me, size): (usize, usize), radix: usize, value: V) -> Self {
        let (voters, asked, askers, told, informant) = Default::default();
        Self { me, size, radix, value, is_decided: false, voters, asked, askers, told, informant }
    }

    pub fn is_decided(&self) -> bool {
        self.is_decided
    }

    /// Takes in a note of a member that is not known to be dead. Gives the answer, if one is due.
    pub fn hear(&mut self, from: usize, note: Note<V>) -> Option<Note<V>> {
        match note {
            Note::Up(_) | Note::Ask if self.is_decided => return Some(Note::Down(self.value.clone())),
            Note::Down(_) if self.is_decided => {}
            Note::Down(decision) => (self.value, self.informant) = (decision, Some(from)),
            Note::Up(_) if self.informant.is_some() => self.voters.push(from),
            Note::Up(votes) => {
                self.value.merge(&votes);
                self.voters.push(from);
            }
            Note::Ask => self.askers.push(from),
        }
        None
    }

    /// Adds to this member's own vote, unless it is too late.
    pub fn amend(&mut self, change: impl FnOnce(&mut V)) {
        if !self.is_decided && self.informant.is_none() {
            change(&mut self.value);
        }
    }

    /// Follows the start, each note and each death.
    pub fn advance(&mut self, is_dead: &impl Fn(usize) -> bool, mut send: impl FnMut(usize, Note<V>)) {
        if self.is_decided {
            return;
        }
        let (parent, children) = self.family(is_dead);
        if self.informant.is_none() {
            let mut is_complete = true;
            for &child in children.iter().filter(|child| !self.voters.contains(child)) {
                is_complete = false;
                if self.above(child) != Some(self.me) && !self.asked.contains(&child) {
                    self.asked.push(child);
                    send(child, Note::Ask);
                }
            }
            match parent {
                _ if !is_complete => return,
                Some(parent) if self.told.replace(parent) != Some(parent) => {
                    return send(parent, Note::Up(self.value.clone()));
                }
                Some(_) => return,
                None => {}
            }
        }
        self.is_decided = true;
        let mut waiting =
            Members::from_iter(children.iter().chain(&self.voters).chain(&self.askers).copied().chain(parent));
        waiting.sort_unstable();
        waiting.dedup();
        waiting.retain(|&mut member| Some(member) != self.informant && !is_dead(member));
        waiting.into_iter().for_each(|member| send(member, Note::Down(self.value.clone())));
    }

    /// A member's parent while nobody is dead.
    fn above(&self, member: usize) -> Option<usize> {
        member.checked_sub(1).map(|member| member / self.radix)
    }

    /// This member's parent and children.
    fn family(&self, is_dead: &impl Fn(usize) -> bool) -> (Option<usize>, Members) {
        let ancestors = std::iter::successors(self.above(self.me), |&member| self.above(member));
        let parent = ancestors.chain(0..self.me).find(|&member| !is_dead(member));
        let mut children = Members::new();
        self.gather_below(self.me, is_dead, &mut children);
        if parent.is_none() && self.me > 0 {
            self.gather_below(0, is_dead, &mut children);
        }
        (parent, children)
    }

    /// Adds the other living members that have only dead ones between themselves and `top`.
    fn gather_below(&self, top: usize, is_dead: &impl Fn(usize) -> bool, found: &mut Members) {
        for member in (top * self.radix + 1..self.size).take(self.radix).filter(|&member| member != self.me) {
            if is_dead(member) { self.gather_below(member, is_dead, found) } else { found.push(member) }
        }
    }
}
