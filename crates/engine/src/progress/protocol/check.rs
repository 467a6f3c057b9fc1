//! What `SKEIN_CHECK` adds to the user's messages: they wait for their receives, and their types are compared.
//!
//! A message that waits is an offer, and each offer then ends with a [`Label`]. So the comparison happens where the
//! message is matched, whatever wildcards, probes and threads led there.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::base::error::Class;
use crate::base::handle::Id;
use crate::datatype::{Buffer, Digest};
use crate::diagnosis::{self, Frame, Stack};
use crate::object::{Comm, Space};
use crate::progress::lane::Lane;
use crate::progress::request::entry::Owner;
use crate::progress::request::status::Source;
use crate::runtime::Job;
use crate::sys::sync::Mutex;
use crate::transport::Peer;
use crate::transport::packet::{Envelope, Packet};

/// The name of an MPI function, in a form that can travel. A `_c` function has the name of its twin.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct CallName([u8; 32]);

impl CallName {
    pub fn new(name: &str) -> Self {
        let mut bytes = name.trim_end_matches("_c").bytes();
        Self(std::array::from_fn(|_| bytes.next().unwrap_or(0)))
    }
}

impl fmt::Display for CallName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

/// Which call sent a message, and what it holds.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::progress) struct Label {
    call: CallName,
    digest: Digest,
}

thread_local! {
    static CALL: Cell<&'static str> = const { Cell::new("") };
    static ORIGINAL: Cell<Option<Digest>> = const { Cell::new(None) };
}

/// Finds the place that made a request which the program holds. It does not enter the lane.
pub static MAKER_OF: OnceLock<fn(Id) -> Option<Frame>> = OnceLock::new();

/// Notes the call that this thread begins.
pub fn enter(call: &'static str) {
    CALL.set(call);
    ORIGINAL.set(None);
}

/// Notes that this call's message will be a packed copy of `buffer`.
pub fn sends_copy_of(buffer: Buffer) {
    // Otherwise the message may need no label, and a later one could take this.
    if skein_settings::get().tools.makes_sends_synchronous() {
        ORIGINAL.set(Some(Digest::of(buffer.datatype(), buffer.bytes())));
    }
}

/// What reports call a communicator.
pub fn name_of(comm: &Comm) -> String {
    let is_unnamed = comm.name.lock().is_empty();
    match (comm.team.size(), comm.team.is_inter()) {
        _ if !is_unnamed => comm.to_string(),
        (size, false) => format!("an unnamed communicator of size {size}"),
        (size, true) => format!("an unnamed intercommunicator of sizes {size} and {}", comm.team.remote_size()),
    }
}

/// Reports a mistake of the program's, and ends the job.
pub fn fault(mistake: impl fmt::Display) -> ! {
    diagnosis::fail("failed", format_args!("check: {mistake}"), 1)
}

/// The same, unless `SKEIN_CHECK_CONTINUE` lets the job go on. Then each place is reported once in the whole job.
pub fn finding(mistake: impl fmt::Display) {
    finding_about(None, mistake);
}

/// The same for a mistake in a request. Its place is the call that made it, whichever call finds it out.
pub fn finding_about(request: Option<Id>, mistake: impl fmt::Display) {
    static SEEN: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let (mistake, maker) = (mistake.to_string(), request.zip(MAKER_OF.get()).and_then(|(id, maker_of)| maker_of(id)));
    let worded = || {
        let place = maker.clone().and_then(|frame| Stack(vec![frame]).place());
        format!("{mistake}{}", place.map(|place| format!("\n    the request was made {place}")).unwrap_or_default())
    };
    if !skein_settings::get().tools.check_continue {
        fault(worded());
    }
    // Ranks, counts and addresses do not make it another mistake, nor does the side from which it is told.
    let words = mistake.split([' ', ',', ':']).skip(1).filter(|word| !word.starts_with(|c: char| c.is_ascii_digit()));
    let place = maker.clone().or_else(|| Stack::here().0.into_iter().next());
    let key = FxBuildHasher.hash_one((BTreeSet::from_iter(words), place));
    if SEEN.lock().insert(key) && is_first_in_job(key) {
        diagnosis::report_here(format_args!("check: {}", worded()));
    }
}

/// The launcher's service of names takes each name once. Where there is none, every rank is the first.
fn is_first_in_job(key: u64) -> bool {
    let Some(launcher) = Job::get().filter(|job| job.size > 1).and_then(Job::client) else { return true };
    let name = format!("skein-check-{:x}-{key:x}", Job::get().and_then(Job::common_name).unwrap_or(0));
    let is_taken = || launcher.lookup(name.as_bytes()).is_ok_and(|port| port.is_some());
    launcher.publish(name.as_bytes(), b"reported").unwrap_or(true) || !is_taken()
}

pub(in crate::progress) struct Checker {
    is_synchronous: bool,
    compares_types: bool,
    /// By sender and its request: the labels of the messages that wait for receives, this process's own included.
    labels: FxHashMap<(Peer, u32), Label>,
}

impl Checker {
    pub fn new() -> Self {
        let settings = &skein_settings::get().tools;
        let (is_synchronous, compares_types) =
            (settings.makes_sends_synchronous(), settings.check && settings.check_types);
        Self { is_synchronous, compares_types, labels: FxHashMap::default() }
    }

    /// Whether a standard send in this context must wait for its receive.
    #[inline]
    pub fn forbids_buffering(&self, context: u32) -> bool {
        self.is_synchronous && Space::User.contains(context)
    }

    #[inline]
    fn covers(&self, envelope: Envelope) -> bool {
        self.compares_types && Space::User.contains(envelope.context)
    }

    /// Labels the message of a send request.
    #[inline]
    pub fn label(&mut self, send: u32, envelope: Envelope, buffer: Buffer) {
        if self.covers(envelope) {
            self.labels.insert((Peer::me(), send), Label::of(buffer));
        } else {
            self.forget(Peer::me(), send);
        }
    }

    /// The bytes that end the offer of a send request.
    #[inline]
    pub fn trailer(&self, send: u32, envelope: Envelope) -> &[u8] {
        if self.covers(envelope) { bytemuck::bytes_of(&self.labels[&(Peer::me(), send)]) } else { &[] }
    }

    /// Takes the label off the end of an offer.
    #[inline]
    pub fn unwrap(&mut self, sender: Peer, send: u32, offer: Packet) -> Packet {
        if !self.covers(offer.envelope) {
            self.forget(sender, send);
            return offer;
        }
        let len = offer.len - size_of::<Label>();
        let trailer = Packet { data: offer.data.wrapping_add(len), len: size_of::<Label>(), ..offer };
        self.labels.insert((sender, send), trailer.record());
        Packet { len, ..offer }
    }

    /// Drops the label that an earlier message of this request left, if it was cancelled or went elsewhere.
    #[inline]
    fn forget(&mut self, sender: Peer, send: u32) {
        if self.compares_types {
            self.labels.remove(&(sender, send));
        }
    }
}

impl Label {
    #[cold]
    fn of(buffer: Buffer) -> Self {
        let digest = ORIGINAL.take().unwrap_or_else(|| Digest::of(buffer.datatype(), buffer.bytes()));
        Self { call: CallName::new(CALL.get()), digest }
    }
}

impl Lane {
    /// Compares a receive with the message that it has just accepted from a send request.
    #[inline]
    pub(in crate::progress) fn check_match(&mut self, receive: u32, sender: Peer, send: u32) {
        if self.checker.compares_types
            && let Some(label) = self.checker.labels.remove(&(sender, send))
        {
            self.compare(receive, label);
        }
    }

    /// The same for a message from this process that found its receive posted.
    #[inline]
    pub(in crate::progress) fn check_copy(&self, receive: u32, envelope: Envelope, buffer: Buffer) {
        if self.checker.covers(envelope) {
            self.compare(receive, Label::of(buffer));
        }
    }

    #[cold]
    fn compare(&self, receive: u32, Label { call, digest }: Label) {
        let entry = &self.entries[receive];
        // A message that is too long has an error of its own.
        let is_truncated = entry.error.as_ref().is_some_and(|error| error.class() == Class::Truncate);
        let (Owner::Comm(comm), Source::Rank(source), Some(tag), false) =
            (&entry.owner, entry.status.source, entry.status.tag, is_truncated)
        else {
            return;
        };
        let (bytes, datatype) = (entry.status.bytes, entry.buffer().datatype());
        let expected = Digest::of(datatype, bytes);
        if !digest.matches(&expected) {
            finding_about(
                Some(entry.id),
                format_args!(
                    "{}: types differ on {}: rank {source} sent {} with {call} and tag {tag}, but rank {} receives {}",
                    CALL.get(),
                    name_of(comm),
                    digest.describe(bytes),
                    comm.team.rank(),
                    expected.describe(bytes)
                ),
            );
        }
    }
}
