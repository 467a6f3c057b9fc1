//! Each test fails on a data race, on a wrong value, or if a thread can be left asleep.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::cell::Cell;
use loom::sync::atomic::AtomicBool;
use loom::thread;
use skein_models::shm::doorbell::Doorbell;
use skein_models::shm::inbox::Inbox;
use skein_models::shm::ring::{Reader, Ring, Writer};
use skein_models::shm::slot::{Outbound, Slot, Slots};
use skein_models::sys::biased_lock::BiasedLock;
use skein_models::sys::copy;
use skein_models::transport::packet::{Envelope, Kind, Packet};

/// Tries all runs in which threads are interrupted up to three times.
fn check(model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(model);
}

fn shared<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn two_slots() -> Slots {
    let slots = Slots::new(shared(<[Slot; 2]>::default()));
    for position in 0..2 {
        // An unused slot's stamp passes for that of the lap before the first.
        copy::watch(slots.read(255 * 2 + position).unwrap().data);
    }
    slots
}

fn outbound(byte: &'static u8) -> Outbound {
    // SAFETY: the byte is static.
    unsafe { Outbound::from_raw(Kind::Small, Envelope, byte, 1) }
}

fn byte_of(packet: Packet) -> u8 {
    let mut byte = 0;
    // SAFETY: the packet has one byte, and has not been consumed.
    unsafe { copy::small(packet.data, &mut byte, packet.len) };
    byte
}

fn retry<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => thread::yield_now(),
        }
    }
}

#[test]
fn a_ring_hands_its_slots_over_and_back() {
    check(|| {
        let ring = Ring { slots: two_slots(), consumed: shared(Default::default()) };
        // SAFETY: the ring is new.
        let (mut writer, mut reader) = (unsafe { Writer::new(ring) }, Reader::new(ring));
        thread::spawn(move || [&1, &2, &3].map(|byte| retry(|| writer.push(outbound(byte)).then_some(()))));
        for expected in 1..=3 {
            assert_eq!(byte_of(retry(|| reader.peek())), expected);
            reader.consume(false);
        }
    });
}

#[test]
fn an_inbox_keeps_each_writers_order_and_reuses_a_slot_only_once_it_is_read() {
    check(|| {
        let inbox = Inbox { slots: two_slots(), positions: shared(Default::default()) };
        // A writer that finds no room gives up, since loom cannot bound two threads that wait for a third.
        let write = |sender, bytes: &'static [u8]| {
            thread::spawn(move || {
                Vec::from_iter(bytes.iter().filter(|byte| inbox.push(sender, outbound(byte)).is_some()))
            })
        };
        let (writers, mut arrived) = ([write(0, &[1, 2]), write(1, &[3])], [vec![], vec![]]);
        let mut read = || {
            let (sender, packet) = inbox.peek()?;
            arrived[sender as usize].push(byte_of(packet));
            inbox.consume();
            Some(())
        };
        read();
        let sent = writers.map(|writer| Vec::from_iter(writer.join().unwrap().into_iter().copied()));
        while read().is_some() {}
        assert_eq!(arrived, sent);
        assert!(sent.concat().len() >= 2);
    });
}

fn sleep_until(flag: &AtomicBool, bell: &Doorbell) {
    while !flag.load(Relaxed) {
        let armed = bell.arm();
        if !flag.load(Relaxed) {
            bell.sleep(armed, Duration::MAX);
        }
    }
}

#[test]
fn a_ring_of_the_bell_wakes_every_sleeper_though_another_arms_it_again() {
    check(|| {
        let (bell, flags) = shared((Doorbell::default(), <[AtomicBool; 2]>::default()));
        let sleepers = flags.each_ref().map(|flag| thread::spawn(move || sleep_until(flag, bell)));
        for (flag, sleeper) in flags.iter().zip(sleepers) {
            flag.store(true, Relaxed);
            bell.ring();
            sleeper.join().unwrap();
        }
    });
}

fn count_under_the_lock(newcomers: usize) {
    let lock = shared(BiasedLock::new(Cell::new(0)));
    let count = || lock.with(|total| total.set(total.get() + 1));
    count();
    assert_eq!(lock.with_bias(|total| Some(total.get())), Some(1));
    let threads = Vec::from_iter((0..newcomers).map(|_| thread::spawn(count)));
    count();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(lock.with(|total| total.get()), 2 + newcomers);
    assert!(lock.is_shared());
}

#[test]
fn the_lock_excludes_its_owner_while_the_bias_is_revoked() {
    check(|| count_under_the_lock(1));
}

#[test]
fn the_lock_excludes_and_wakes_several_newcomers() {
    check(|| count_under_the_lock(2));
}
