//! What waits for room to go to one peer, in order. A cancelled message is taken out of it in constant time.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::transport::packet::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::progress) enum Queued {
    /// The eager message or the offer of a request.
    Message(u32),
    Control(Kind, [u64; 3]),
}

#[derive(Default)]
pub(in crate::progress) struct Backlog {
    /// A cancelled message leaves a gap, but none is at either end.
    items: VecDeque<Option<Queued>>,
    /// Places count from the first item there ever was. This is that of the front.
    front: usize,
    /// The latest place of each request, among the items before `indexed`. Only cancelling fills it.
    places: FxHashMap<u32, usize>,
    indexed: usize,
}

impl Backlog {
    #[inline]
    pub fn front(&self) -> Option<Queued> {
        *self.items.front()?
    }

    pub fn push_back(&mut self, queued: Queued) {
        self.items.push_back(Some(queued));
    }

    pub fn pop_front(&mut self) {
        self.front += usize::from(self.items.pop_front().is_some());
        self.close_gaps();
    }

    /// Takes out a request's message, and says whether it was there.
    pub fn remove(&mut self, request: u32) -> bool {
        for place in self.indexed.max(self.front)..self.front + self.items.len() {
            if let Some(Queued::Message(request)) = self.items[place - self.front] {
                self.places.insert(request, place);
            }
        }
        let item = self.places.remove(&request).and_then(|place| self.items.get_mut(place.checked_sub(self.front)?));
        let was_there = item.and_then(|item| item.take_if(|queued| *queued == Queued::Message(request))).is_some();
        self.close_gaps();
        self.indexed = self.front + self.items.len();
        was_there
    }

    fn close_gaps(&mut self) {
        while self.items.pop_back_if(|item| item.is_none()).is_some() {}
        while self.items.pop_front_if(|item| item.is_none()).is_some() {
            self.front += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn behaves_as_a_list(steps in prop::collection::vec((0..4, 0..12u32), 0..300)) {
            let (mut backlog, mut model) = (Backlog::default(), VecDeque::new());
            for (step, request) in steps {
                let place = model.iter().position(|&queued| queued == Queued::Message(request));
                match step {
                    0 => {
                        backlog.pop_front();
                        model.pop_front();
                    }
                    1 => prop_assert_eq!(backlog.remove(request), place.and_then(|it| model.remove(it)).is_some()),
                    _ => {
                        let queued = place.map_or(Queued::Message(request), |_| Queued::Control(Kind::Done, [0; 3]));
                        backlog.push_back(queued);
                        model.push_back(queued);
                    }
                }
                prop_assert_eq!(backlog.front(), model.front().copied());
            }
        }
    }
}
