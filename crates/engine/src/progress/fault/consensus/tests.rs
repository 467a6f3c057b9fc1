//! A simulator of agreements. Notes between two members keep their order. A death comes between any two sends, loses any
//! tail of what the dead has sent, and is learnt by each member at a time of its own.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::{Consensus, Note, Vote};

/// A bit for each member whose vote is in it, and for each that a voter knew to be dead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Tally {
    voters: u64,
    dead: u64,
}

impl Vote for Tally {
    fn merge(&mut self, other: &Self) {
        (self.voters, self.dead) = (self.voters | other.voters, self.dead | other.dead);
    }
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Start(usize),
    /// The first note on its way from the one to the other arrives.
    Arrival(usize, usize),
    /// The first learns of the death of the second.
    Notice(usize, usize),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Member {
    consensus: Consensus<Tally>,
    has_started: bool,
    knows_dead: u64,
    /// How many more events and sends it lives to see. The largest number means any.
    life: u8,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct World {
    members: Vec<Member>,
    /// With sender and receiver.
    notes: Vec<(usize, usize, Note<Tally>)>,
    dead: u64,
}

impl World {
    fn new(size: usize, radix: usize) -> Self {
        let member = |me| {
            let consensus = Consensus::new((me, size), radix, Tally { voters: 1 << me, dead: 0 });
            Member { consensus, has_started: false, knows_dead: 0, life: u8::MAX }
        };
        Self { members: (0..size).map(member).collect(), notes: Vec::new(), dead: 0 }
    }

    fn living(&self) -> impl Iterator<Item = usize> + use<> {
        let dead = self.dead;
        (0..self.members.len()).filter(move |member| dead >> member & 1 == 0)
    }

    /// What can happen next: the starts, then the arrivals, then the notices.
    fn events(&self) -> Vec<Event> {
        let mut events = Vec::from_iter(self.living().filter(|&it| !self.members[it].has_started).map(Event::Start));
        let mut seen = 0u64;
        for &(from, to, _) in &self.notes {
            let pair = 1 << (8 * from + to);
            events.extend((seen & pair == 0 && self.members[to].has_started).then_some(Event::Arrival(from, to)));
            seen |= pair;
        }
        for member in self.living() {
            let unknown = self.dead & !self.members[member].knows_dead;
            events.extend(
                (0..self.members.len()).filter(|dead| unknown >> dead & 1 == 1).map(|it| Event::Notice(member, it)),
            );
        }
        events
    }

    fn kill(&mut self, victim: usize) {
        self.dead |= 1 << victim;
        self.notes.retain(|&(_, to, _)| to != victim);
        // What is left of it is the same however it got here.
        self.members[victim] = Self::new(1, 2).members.remove(0);
    }

    fn apply(&mut self, event: Event) {
        let (Event::Start(me) | Event::Arrival(_, me) | Event::Notice(me, _)) = event;
        let (member, mut sent) = (&mut self.members[me], Vec::new());
        match event {
            Event::Start(_) => member.has_started = true,
            Event::Notice(_, dead) => {
                member.knows_dead |= 1 << dead;
                self.notes.retain(|&(from, to, _)| (from, to) != (dead, me));
            }
            Event::Arrival(from, _) => {
                let place = self.notes.iter().position(|&(sender, to, _)| (sender, to) == (from, me)).unwrap();
                sent.extend(member.consensus.hear(from, self.notes.remove(place).2).map(|answer| (from, answer)));
            }
        }
        if member.has_started {
            let known = member.knows_dead;
            member.consensus.amend(|tally| tally.dead |= known);
            member.consensus.advance(&|other| known >> other & 1 == 1, |to, note| sent.push((to, note)));
        }
        let steps = 1 + sent.len() as u8;
        sent.truncate(usize::from(member.life).saturating_sub(1));
        let dies = member.life <= steps;
        member.life -= if dies || member.life == u8::MAX { 0 } else { steps };
        self.notes.extend(sent.into_iter().filter(|(to, _)| self.dead >> to & 1 == 0).map(|(to, note)| (me, to, note)));
        if dies {
            self.kill(me);
        }
    }

    /// For a world in which nothing more happens.
    fn check(&self) {
        let decisions = Vec::from_iter(self.living().map(|member| &self.members[member].consensus));
        assert!(decisions.iter().all(|it| it.is_decided()), "a survivor waits for ever: {decisions:?}");
        assert!(decisions.iter().all(|it| it.value == decisions[0].value), "the survivors differ: {decisions:?}");
        let (Tally { voters, dead }, all) = (decisions[0].value, (1 << self.members.len()) - 1);
        assert!(dead & !self.dead == 0 && voters | dead == all, "a vote is missing without a death: {decisions:?}");
    }
}

/// Tries every order of all events, with up to so many deaths at any point. Gives the number of states.
fn explore(size: usize, radix: usize, deaths: u32) -> usize {
    let (mut seen, mut open) = (FxHashSet::default(), vec![World::new(size, radix)]);
    while let Some(mut world) = open.pop() {
        world.notes.sort_by_key(|&(from, to, _)| (from, to));
        if !seen.insert(world.clone()) {
            continue;
        }
        let changed = |change: &dyn Fn(&mut World)| {
            let mut next = world.clone();
            change(&mut next);
            next
        };
        let events = world.events();
        if events.is_empty() {
            world.check();
        }
        open.extend(events.into_iter().map(|event| changed(&|next| next.apply(event))));
        // A notice drops the dead's notes, which covers a death between two sends too.
        let victims = world.living().filter(|_| world.dead.count_ones() < deaths.min(size as u32 - 1));
        open.extend(victims.map(|victim| changed(&|next| next.kill(victim))));
    }
    seen.len()
}

/// Runs to the end, in one of three orders: notices last, notices first, or any by a seed.
fn run(mut world: World, order: u64) -> World {
    let mut random = order;
    loop {
        let events = world.events();
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let event = match order {
            _ if events.is_empty() => return world,
            0 => events[0],
            1 => events[events.len() - 1],
            _ => events[(random >> 33) as usize % events.len()],
        };
        world.apply(event);
    }
}

/// Adds up to `deaths` more victims from `first` on, each at every one of its moments.
fn kill_at_every_moment(world: &World, order: u64, first: usize, deaths: usize) -> usize {
    let mut runs = 0;
    for victim in (first..world.members.len()).filter(|_| deaths > 0) {
        for life in 0.. {
            let mut doomed = world.clone();
            doomed.members[victim].life = life;
            if life == 0 {
                doomed.kill(victim);
            }
            let ended = run(doomed.clone(), order);
            ended.check();
            let deeper = kill_at_every_moment(&doomed, order, victim + 1, deaths - 1);
            runs += 1 + deeper;
            // The deaths of others give it more to do, but no more than a few notes to each.
            if ended.dead >> victim & 1 == 0 && usize::from(life) >= 3 * deaths + 2 {
                break;
            }
        }
    }
    runs
}

#[test]
fn survivors_agree_in_every_order_of_events_on_few_ranks() {
    for (size, radix, deaths) in [(2, 2, 1), (3, 1, 2), (3, 2, 2), (4, 2, 2)] {
        assert!(explore(size, radix, deaths) > 10);
    }
}

#[test]
fn survivors_agree_for_up_to_three_deaths_at_every_moment_on_up_to_six_ranks() {
    for size in 2..=6 {
        for (radix, order) in [(2, 0), (2, 1), (2, size as u64), (8, 2)] {
            assert!(kill_at_every_moment(&World::new(size, radix), order, 0, 3.min(size - 1)) > size);
        }
    }
}

#[test]
fn with_no_death_it_takes_a_logarithm_of_rounds_and_two_notes_for_each_member() {
    for (size, radix, depth) in [(1, 8, 0), (8, 8, 1), (64, 2, 6), (73, 8, 2), (4000, 8, 4)] {
        let mut members = Vec::from_iter((0..size).map(|me| Consensus::new((me, size), radix, Tally::default())));
        let (mut notes, mut rounds, mut sent) = (VecDeque::new(), 0, 0);
        for (me, member) in members.iter_mut().enumerate() {
            member.advance(&|_| false, |to, note| notes.push_back((1, me, to, note)));
        }
        while let Some((round, from, me, note)) = notes.pop_front() {
            assert_eq!(members[me].hear(from, note), None);
            members[me].advance(&|_| false, |to, note| notes.push_back((round + 1, me, to, note)));
            (rounds, sent) = (round, sent + 1);
        }
        assert!(members.iter().all(Consensus::is_decided));
        assert_eq!((rounds, sent), (2 * depth, 2 * (size - 1)));
    }
}
