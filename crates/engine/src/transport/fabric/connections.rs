//! Frames to and from all connections: what is sent in answer to what.

use std::mem;

use bytemuck::Zeroable;
use rustc_hash::FxHashMap;

use super::connection::Connection;
use super::device::{Device, Event};
use super::faults::{Faults, name};
use super::frame::{Arrival, Frame, HEADER, Header, Subject, bytes_for};
use super::library::describe;
use super::network::Arrivals;
use super::offers::Offers;
use super::provider::Choice;
use super::thread::Shift;
use crate::base::error::Result;
use crate::error;
use crate::runtime;
use crate::transport::packet::{Envelope, Kind};
use crate::transport::peer::{Address, Peer};
use crate::transport::shm::control::Signals;

pub struct Connections {
    pub device: Device,
    pub choice: Choice,
    me: Address,
    job_size: usize,
    /// This process's own. There are none until it is introduced.
    pub signals: Option<&'static Signals>,
    pub table: Vec<Connection>,
    by_cookie: FxHashMap<u64, usize>,
    /// The connections that have frames waiting.
    stuck: Vec<usize>,
    /// Some peer has been told that this process is congested.
    has_warned: bool,
    pub arrivals: Arrivals,
    pub offers: Offers,
    pub(super) faults: Faults,
    pub(super) shift: Shift,
    pub reordered: u64,
    /// Kept for their capacity.
    frames: Vec<Frame>,
}

impl Connections {
    pub fn new(device: Device, choice: Choice) -> Self {
        Self {
            device,
            choice,
            me: Address::zeroed(),
            job_size: 0,
            signals: None,
            table: Vec::new(),
            by_cookie: FxHashMap::default(),
            stuck: Vec::with_capacity(256),
            has_warned: false,
            arrivals: Arrivals::default(),
            offers: Offers::default(),
            faults: Faults::new(),
            shift: Shift::default(),
            reordered: 0,
            frames: Vec::new(),
        }
    }

    pub fn introduce_self(&mut self, me: Address, signals: &'static Signals, job_size: usize) {
        (self.me, self.signals, self.job_size) = (me, Some(signals), job_size);
    }

    fn connection_of(&mut self, cookie: u64) -> usize {
        *self.by_cookie.entry(cookie).or_insert_with(|| {
            self.table.push(Connection::new(cookie));
            self.table.len() - 1
        })
    }

    pub fn connect(&mut self, peer: Peer, address: &Address) -> Result<usize> {
        let index = self.connection_of(address.cookie);
        if self.table[index].known.is_none() {
            let number = self.device.resources.insert(&address.network);
            let number = number.map_err(|why| error!(Other, "cannot reach {}: {}", name(peer), why.message()))?;
            self.table[index].known = Some((peer, number));
            let me = self.me;
            // SAFETY: an address is far shorter than any frame.
            unsafe {
                let fill = |into: *mut u8| into.cast::<Address>().write_unaligned(me);
                self.send(index, Subject::Hello, Default::default(), size_of::<Address>(), fill);
            }
        }
        Ok(index)
    }

    /// # Safety
    /// A frame has room for `len` bytes, and `fill` writes no more.
    pub unsafe fn send(
        &mut self,
        index: usize,
        subject: Subject,
        label: (Envelope, u64),
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) {
        let is_congested = self.is_congested();
        self.has_warned |= is_congested;
        let connection = &mut self.table[index];
        let header = Header { from: self.me.cookie, ..connection.stamp(subject, label, len, is_congested) };
        // SAFETY: both a device's buffer and the parcel have room for the frame.
        unsafe {
            let write = |frame: *mut u8| {
                frame.cast::<Header>().write_unaligned(header);
                fill(frame.add(HEADER));
            };
            match self.device.next_frame().filter(|_| connection.waiting.is_empty()) {
                Some(frame) => {
                    write(frame);
                    if !self.post(index, HEADER + len) {
                        self.park(index, HEADER + len).copy_from_nonoverlapping(frame, HEADER + len);
                    }
                }
                None => write(self.park(index, HEADER + len)),
            }
        }
    }

    /// Adds a frame of `len` bytes to those that wait, and gives the place to write it.
    fn park(&mut self, index: usize, len: usize) -> *mut u8 {
        let waiting = &mut self.table[index].waiting;
        self.stuck.extend(waiting.is_empty().then_some(index));
        waiting.push_back(bytes_for(len));
        let parcel = waiting.back_mut().expect("it was just added");
        // SAFETY: there is room, and its elements need no initialising.
        unsafe { parcel.set_len(len) };
        parcel.as_mut_ptr().cast()
    }

    pub(super) fn signal(&mut self, index: usize, subject: Subject) {
        // SAFETY: there is no data.
        unsafe { self.send(index, subject, Default::default(), 0, drop) }
    }

    /// Sends a number, as the first of a control packet's three words.
    pub(super) fn send_number(&mut self, index: usize, subject: Subject, number: u64) {
        let words = [number, 0, 0];
        // SAFETY: they are far shorter than any frame.
        unsafe {
            let fill = |into: *mut u8| into.cast::<[u64; 3]>().write_unaligned(words);
            self.send(index, subject, Default::default(), size_of_val(&words), fill);
        }
    }

    /// Hands the device's next frame to the provider, and says whether that is the end of it.
    fn post(&mut self, index: usize, len: usize) -> bool {
        let (_, number) = self.table[index].known.expect("only known peers are sent to");
        // An exit may follow a last word, and a provider can lose what it has injected but not yet sent.
        let is_tracked = !self.table[index].owes_last_word();
        self.device.send(number, len, index, is_tracked).unwrap_or_else(|error| {
            self.faults.note_failure(index, error);
            true
        })
    }

    #[inline(never)]
    fn post_waiting(&mut self) {
        let mut stuck = mem::take(&mut self.stuck);
        stuck.retain(|&index| {
            while let (Some(parcel), Some(frame)) = (self.table[index].waiting.front(), self.device.next_frame()) {
                let len = parcel.len();
                // SAFETY: the parcel is no longer than a frame.
                unsafe { frame.copy_from_nonoverlapping(parcel.as_ptr().cast(), len) };
                if !self.post(index, len) {
                    break;
                }
                self.table[index].waiting.pop_front();
            }
            !self.table[index].waiting.is_empty()
        });
        self.stuck = stuck;
    }

    /// Whether something waits for the provider to have room, which no event need announce.
    pub fn is_held_up(&self) -> bool {
        !self.stuck.is_empty() || self.device.is_held_up()
    }

    /// One round of the provider's progress. Says whether anything happened.
    pub fn pump(&mut self) -> bool {
        let moved = self.device.poll(|event| match event {
            Event::Frame(bytes, loan) => self.frames.extend(Frame::parse(bytes, loan, self.me.cookie)),
            Event::SendFailed { connection, error } => self.faults.note_failure(connection, error),
            Event::Broken { error } => {
                runtime::fatal(&error!(Other, "the network has failed: {}: {}", self.choice, describe(error)))
            }
            Event::Transfer { token, error } => self.arrivals.transfers.push((token, error)),
        });
        if !self.frames.is_empty() {
            self.admit_frames();
        }
        self.judge_failures();
        if !self.stuck.is_empty() {
            self.post_waiting();
        }
        moved
    }

    #[inline(never)]
    fn admit_frames(&mut self) {
        let mut frames = mem::take(&mut self.frames);
        for frame in frames.drain(..) {
            let index = self.connection_of(frame.header.from);
            let mut next = self.table[index].admit(frame);
            self.reordered += u64::from(next.is_none());
            while let Some(frame) = next {
                self.on_frame(index, frame);
                next = self.table[index].take_held();
            }
        }
        self.frames = frames;
    }

    fn on_frame(&mut self, index: usize, mut frame: Frame) {
        let connection = &self.table[index];
        match Subject::of(frame.header.subject).expect("the peer runs this version") {
            Subject::Packet(kind) => {
                let (peer, _) = connection.known.expect("its hello came first");
                if matches!(kind, Kind::Offer | Kind::LoadedOffer) {
                    self.offers.open.insert((peer, frame.number()));
                    self.shift.has_heard_offer = true;
                } else if kind == Kind::Withdraw
                    && self.offers.open.remove(&(peer, frame.number()))
                    && connection.is_listening()
                {
                    self.send_number(index, Subject::Packet(Kind::Withdrawn), frame.number());
                    // The lane counts the answer as its own.
                    frame.header.word = 1;
                }
                self.arrivals.packets.push_back(Arrival { peer, connection: index, kind, frame });
            }
            Subject::Hello => {
                let met =
                    Address::parse(&frame.data).and_then(|address| self.connect(Peer::introduce(address), &address));
                met.unwrap_or_else(|error| runtime::fatal(&error));
            }
            Subject::Ping => self.signal(index, Subject::Notice),
            Subject::Complaint => self.on_complaint(index, frame.number()),
            Subject::Close if connection.owes_last_word() => self.signal(index, Subject::CloseAck),
            _ => {}
        }
    }

    /// Whether [`Connections::hand_over`] has anything to do.
    #[inline]
    pub fn has_news(&self) -> bool {
        !self.arrivals.is_empty() || !self.offers.recalled.is_empty() || self.has_warned
    }

    /// Moves the arrivals to `into`, which is empty, and gives their senders credit for them.
    #[inline(never)]
    pub fn hand_over(&mut self, into: &mut Arrivals) {
        mem::swap(&mut self.arrivals, into);
        for arrival in &into.packets {
            let connection = &mut self.table[arrival.connection];
            if connection.consume(arrival.frame.data.len()) && connection.is_listening() {
                self.signal(arrival.connection, Subject::Notice);
            }
        }
        // A peer that has ended answers no recall, but it may have taken the message, as its packets would tell.
        if !self.offers.recalled.is_empty() && into.packets.is_empty() {
            let recalled = self.offers.recalled.values().filter(|&&(index, _)| self.table[index].has_ended());
            into.orphans.extend(recalled.map(|&(_, serial)| serial));
        }
        if self.has_warned && !self.is_congested() {
            self.has_warned = false;
            self.signal_all(Subject::Notice, |connection| connection.is_warned && connection.is_listening());
        }
    }

    fn is_congested(&self) -> bool {
        self.signals.is_some_and(|signals| signals.is_congested())
    }

    fn signal_all(&mut self, subject: Subject, is_chosen: impl Fn(&Connection) -> bool) {
        for index in 0..self.table.len() {
            if is_chosen(&self.table[index]) {
                self.signal(index, subject);
            }
        }
    }

    pub fn send_close(&mut self) {
        self.forget_the_exited();
        self.signal_all(Subject::Close, Connection::owes_last_word);
    }

    /// Tells the processes of other jobs that their packets have arrived. Says whether the provider has taken that.
    pub fn confirm_arrivals(&mut self) -> bool {
        self.forget_the_exited();
        let job_size = self.job_size;
        let is_outside = |connection: &Connection| connection.known.is_some_and(|(peer, _)| peer.index() >= job_size);
        self.signal_all(Subject::Notice, |connection| connection.owes_confirmation() && is_outside(connection));
        self.stuck.iter().map(|&index| &self.table[index]).all(|to| !(is_outside(to) && to.is_listening()))
    }

    pub(super) fn is_needed(&self, index: usize) -> bool {
        self.table[index].is_needed(self.job_size)
    }

    pub fn needs_a_peer(&self) -> bool {
        (0..self.table.len()).any(|index| self.is_needed(index))
    }

    pub fn has_parted(&self) -> bool {
        self.table.iter().all(Connection::has_parted) && self.device.is_drained()
    }
}
