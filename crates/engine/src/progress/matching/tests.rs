//! Matching against a naive model.

use proptest::prelude::*;

use super::*;

#[derive(Clone, Debug)]
enum Event {
    Arrive(Envelope),
    Receive(Pattern),
    Cancel(usize),
}

fn pattern(context: u32, source: Option<u32>, tag: Option<i32>) -> Pattern {
    Pattern { lane: 0, context, source: source.map(|source| (source, Peer(source))), tag: tag.unwrap_or(ANY_TAG) }
}

/// Bursts of arrivals and of receives, so that both kinds of queue get deep enough for an index.
fn events() -> impl Strategy<Value = Vec<Event>> {
    let (context, source, tag) = (0..2u32, 0..3u32, 0..30);
    let arrive = (context.clone(), source.clone(), tag.clone())
        .prop_map(|(context, source, tag)| Event::Arrive(Envelope { context, source, tag }));
    let receive = (context, prop::option::weighted(0.7, source), prop::option::weighted(0.95, tag))
        .prop_map(|(context, source, tag)| Event::Receive(pattern(context, source, tag)));
    let receive = prop_oneof![9 => receive, 1 => any::<usize>().prop_map(Event::Cancel)];
    let burst = prop_oneof![prop::collection::vec(arrive, 0..150), prop::collection::vec(receive, 0..150)];
    prop::collection::vec(burst, 0..10).prop_map(|bursts| bursts.concat())
}

fn matching() -> Matching {
    let mut matching = Matching::default();
    (0..2).for_each(|context| matching.adopt(context));
    matching
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn matches_as_two_plain_lists_do(events in events()) {
        let mut matching = matching();
        let mut receives: Vec<(u32, Pattern, Posting)> = Vec::new();
        let mut messages: Vec<(u32, Envelope, Filing)> = Vec::new();
        for (number, event) in (0..).zip(events) {
            match event {
                Event::Arrive(envelope) => {
                    let expected = receives.iter().position(|(_, pattern, _)| pattern.takes(envelope));
                    let expected = expected.map(|index| receives.remove(index).0);
                    prop_assert_eq!(matching.take_receive(envelope, || true), expected);
                    if expected.is_none() {
                        messages.push((number, envelope, matching.file(envelope, number)));
                    }
                }
                Event::Receive(pattern) => {
                    let expected = messages.iter().position(|&(_, envelope, _)| pattern.takes(envelope));
                    let expected = expected.map(|index| messages.remove(index));
                    prop_assert_eq!(matching.find_message(&pattern), expected.map(|message| message.0));
                    match expected {
                        Some((_, envelope, filing)) => matching.unfile(envelope, filing),
                        None => receives.push((number, pattern, matching.post(&pattern, number).unwrap())),
                    }
                }
                Event::Cancel(_) if receives.is_empty() => {}
                Event::Cancel(choice) => matching.unpost(receives.remove(choice % receives.len()).2),
            }
            prop_assert_eq!((matching.posted(), matching.unexpected()), (receives.len(), messages.len()));
        }
    }
}

#[test]
fn the_length_of_a_search_does_not_grow_with_depth() {
    const DEPTH: i32 = 10_000;
    let envelope = |tag| Envelope { context: 0, source: 1, tag };
    for source in [Some(1), None] {
        let mut matching = matching();
        (0..DEPTH).for_each(|tag| _ = matching.post(&pattern(0, source, Some(tag)), tag as u32));
        for tag in (0..DEPTH).rev() {
            assert_eq!(matching.take_receive(envelope(tag), || true), Some(tag as u32));
        }
        (0..DEPTH).for_each(|tag| _ = matching.file(envelope(tag), tag as u32));
        for tag in 0..DEPTH {
            assert_eq!(matching.find_message(&pattern(0, source, Some(tag))), Some(tag as u32));
        }
        assert!(matching.posted_steps().max(matching.unexpected_steps()) < 3 * DEPTH as u64);
    }
}
