//! Each test fails on a data race, on a wrong value, or if a thread can be left asleep.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use loom::cell::Cell;
use loom::sync::atomic::{AtomicBool, fence};
use loom::sync::{Condvar, Mutex};
use loom::thread;
use skein_models::shm::doorbell::Doorbell;
use skein_models::shm::inbox::Inbox;
use skein_models::shm::presence::{Presence, Workload};
use skein_models::shm::ring::{Reader, Ring, Writer};
use skein_models::shm::slot::{Outbound, Slot, Slots};
use skein_models::sys::biased_lock::BiasedLock;
use skein_models::sys::{copy, futex, membarrier};
use skein_models::transport::packet::{Envelope, Kind, Packet};
use skein_models::window_lock::{FairLock, LockType};

/// Tries all runs in which threads are interrupted up to three times.
fn check(model: fn()) {
    check_with(3, model);
}

/// A long model would take minutes with three.
fn check_with(interruptions: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(interruptions);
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

fn sleep_until(flag: &AtomicBool, bell: &Doorbell, timeout: Duration) {
    while !flag.load(Relaxed) {
        let armed = bell.arm();
        if !flag.load(Relaxed) {
            bell.sleep(armed, timeout);
        }
    }
}

/// As a sender rings: with no fence.
#[test]
fn a_plain_ring_can_miss_a_sleeper_whose_timeout_then_recovers() {
    static RUNS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    check(|| {
        let (bell, flag) = shared((Doorbell::default(), AtomicBool::default()));
        let sleeper = thread::spawn(move || sleep_until(flag, bell, Duration::from_millis(1)));
        flag.store(true, Relaxed);
        bell.ring();
        futex::let_time_pass();
        sleeper.join().unwrap();
        assert!(futex::timeouts() <= 1);
        RUNS[futex::timeouts()].fetch_add(1, Relaxed);
    });
    assert!(RUNS.iter().all(|runs| runs.load(Relaxed) > 0), "runs without and with a timeout: {RUNS:?}");
}

/// As an origin rings a helper thread, which sleeps with no timeout.
#[test]
fn a_fenced_ring_wakes_every_sleeper_though_another_arms_it_again() {
    check(|| {
        let (bell, flags) = shared((Doorbell::default(), <[AtomicBool; 2]>::default()));
        let sleepers = flags.each_ref().map(|flag| thread::spawn(move || sleep_until(flag, bell, futex::NEVER)));
        for (flag, sleeper) in flags.iter().zip(sleepers) {
            flag.store(true, Relaxed);
            fence(SeqCst);
            bell.ring();
            sleeper.join().unwrap();
        }
    });
}

/// The owner counts `own` times while each newcomer counts `theirs` times. Two entries in a row earn the bias.
fn count_under_the_lock(own: usize, newcomers: usize, theirs: usize) {
    membarrier::IS_USED.set(true);
    let lock = shared(BiasedLock::new(Cell::new(0)));
    let count = move |times| (0..times).for_each(|_| lock.with(|total| total.set(total.get() + 1)));
    assert!(!lock.is_taken());
    count(1);
    assert_eq!(lock.enter_by_first_seat().map(|total| total.get()), Some(1));
    assert!(!lock.is_wanted() && !lock.is_taken());
    let threads = Vec::from_iter((0..newcomers).map(|_| thread::spawn(move || count(theirs))));
    count(own);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    count(2);
    assert_eq!(lock.enter_by_first_seat().map(|total| total.get()), Some(3 + own + newcomers * theirs));
}

#[test]
fn the_lock_excludes_its_owner_while_a_visitor_takes_the_bias_away_and_the_owner_earns_it_back() {
    check_with(2, || count_under_the_lock(3, 1, 1));
}

#[test]
fn the_lock_excludes_an_old_owner_while_a_visitor_earns_the_bias_and_loses_it() {
    check_with(2, || count_under_the_lock(2, 1, 3));
}

#[test]
fn the_lock_excludes_and_wakes_several_newcomers() {
    check_with(2, || count_under_the_lock(1, 2, 1));
}

/// A process that has an operation pending, which the lock guards.
#[derive(Default)]
struct Process {
    presence: Presence,
    workload: Workload,
    doorbell: Doorbell,
    must_end: AtomicBool,
}

/// The program has left MPI, and may come back while a neighbor summons its progress thread. Exactly one of the two
/// finishes the operation, and the thread can then be stopped.
fn hand_over(comes_back: bool) {
    membarrier::IS_USED.set(true);
    let (process, lane) = shared((Process::default(), BiasedLock::new(Cell::new(0))));
    let Process { presence, workload, doorbell, must_end } = process;
    let poll = move || {
        lane.with(|finished| {
            if workload.is_pending() {
                finished.set(finished.get() + 1);
                workload.count_requests(-1);
            }
        })
    };
    lane.with(|_| workload.count_requests(1));
    assert!(lane.enter_by_first_seat().is_some() && !lane.is_wanted() && !lane.is_taken());
    let (tell, is_done) = loom::sync::mpsc::channel();
    let told = tell.clone();
    let deputy = thread::spawn(move || {
        while !must_end.load(SeqCst) {
            presence.await_summons(futex::NEVER, || must_end.load(SeqCst));
            while !presence.retire_unless(|| workload.is_pending() && !presence.is_attended()) {
                poll();
                told.send(()).unwrap();
            }
        }
    });
    let neighbor =
        thread::spawn(move || (workload.is_pending() && presence.is_away(1, 0)).then(|| presence.summon(doorbell)));
    if comes_back {
        presence.attend();
        poll();
        presence.leave();
        tell.send(()).unwrap();
    }
    is_done.recv().unwrap();
    neighbor.join().unwrap();
    must_end.store(true, SeqCst);
    presence.wake(doorbell);
    deputy.join().unwrap();
    while is_done.try_recv().is_ok() {}
    assert_eq!(lane.with(|finished| finished.get()), 1);
}

#[test]
fn a_summons_always_wakes_the_progress_thread() {
    check(|| hand_over(false));
}

#[test]
fn the_program_takes_its_lane_back_from_the_progress_thread() {
    check_with(2, || hand_over(true));
}

#[test]
fn a_receiver_learns_of_a_backlog_though_it_forgets_its_needs_meanwhile() {
    check(|| {
        let (receiver, sender) = shared((Presence::default(), Workload::default()));
        receiver.note_need();
        let sending = thread::spawn(move || {
            sender.set_backlogged(true);
            receiver.note_held_up(1);
        });
        let has_seen_it = receiver.forget_needs() == 1 && sender.is_backlogged();
        sending.join().unwrap();
        assert!(has_seen_it || receiver.has_needs());
    });
}

/// A window's lock, and memory that loom checks for races.
#[derive(Default)]
struct Window {
    lock: FairLock,
    memory: Cell<usize>,
    /// Stands for the doorbells of all origins.
    bell: (Mutex<()>, Condvar),
}

impl Window {
    fn sleep_until(&self, done: impl Fn() -> bool) {
        let mut asleep = self.bell.0.lock().unwrap();
        while !done() {
            asleep = self.bell.1.wait(asleep).unwrap();
        }
    }

    fn ring(&self) {
        let _awake = self.bell.0.lock().unwrap();
        self.bell.1.notify_all();
    }

    /// An epoch, by the steps of a window that spans nodes.
    fn epoch(&self, lock_type: LockType) {
        let ticket = self.lock.request(lock_type);
        if !self.lock.is_granted(ticket) {
            self.sleep_until(|| self.lock.is_granted(ticket));
        }
        match lock_type {
            LockType::Shared => assert!(self.memory.get() <= 2),
            LockType::Exclusive => {
                if !self.lock.bar_overtakers() {
                    self.sleep_until(|| self.lock.bar_overtakers());
                }
                self.memory.set(self.memory.get() + 1);
                self.lock.admit_overtakers();
            }
        }
        if self.lock.release(lock_type) {
            self.ring();
        }
    }
}

#[test]
fn a_windows_lock_excludes_and_wakes_whoever_waits() {
    check(|| {
        let window = shared(Window::default());
        let origins = [LockType::Exclusive, LockType::Shared].map(|it| thread::spawn(move || window.epoch(it)));
        window.epoch(LockType::Exclusive);
        origins.into_iter().for_each(|origin| origin.join().unwrap());
        assert_eq!(window.memory.get(), 2);
    });
}

#[test]
fn a_late_lock_that_overtakes_never_meets_an_exclusive_one() {
    check(|| {
        let window = shared(Window::default());
        let origin = thread::spawn(move || window.epoch(LockType::Exclusive));
        window.lock.begin_overtaking();
        retry(|| window.lock.may_overtake().then_some(()));
        assert!(window.memory.get() <= 1);
        window.lock.end_overtaking();
        window.ring();
        origin.join().unwrap();
        assert_eq!(window.memory.get(), 1);
    });
}
