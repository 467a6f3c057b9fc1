//! This process's one endpoint on the network, and its connections, behind a lock of their own.
//!
//! The lane and the network's thread both come here, so that thread needs the lane only to report a loss. A packet that
//! the network has taken is as good as sent: if the provider has no room, as while it connects, the frame waits in its
//! connection.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::net::IpAddr;

use once_cell::sync::OnceCell;

use super::connections::Connections;
use super::device::{Device, PLACES};
use super::faults::Loss;
use super::frame::{Arrival, HEADER, Subject};
use super::library::Library;
use super::provider::{self, Choice};
use super::resources::{Remote, Resources};
use super::sizing;
use super::thread::{self, NetworkThread};
use super::transfers::{Purpose, Ticket, Transfer};
use crate::base::error::Result;
use crate::runtime::{self, Job, worker};
use crate::sys::maps;
use crate::sys::sync::{Mutex, MutexGuard};
use crate::transport::endpoint::Label;
use crate::transport::packet::Kind;
use crate::transport::peer::{NetworkName, Peer};

/// The providers whose devices all read and write memory by themselves. efa's do so only from some generation on.
const OFFLOADING: [&str; 2] = ["cxi", "verbs;ofi_rxm"];

static NETWORK: OnceCell<Network> = OnceCell::new();

pub struct Network {
    connections: Mutex<Connections>,
    name: NetworkName,
    /// The most data in a frame.
    pub longest_chunk: usize,
    pins_pages: bool,
    /// Whether puts and gets need no help from the target's CPU.
    pub offloads_rma: bool,
    pub(super) thread: NetworkThread,
}

/// What the network has for the lane.
#[derive(Default)]
pub struct Arrivals {
    pub packets: VecDeque<Arrival>,
    /// The tokens of the transfers that are over, each with its error number or zero.
    pub transfers: Vec<(u32, c_int)>,
    /// The serial numbers of the recalled offers whose receivers have ended.
    pub orphans: Vec<u64>,
    pub losses: VecDeque<Loss>,
}

impl Arrivals {
    pub fn take_packets_of(&mut self, peer: Peer) -> VecDeque<Arrival> {
        let (theirs, others) = self.packets.drain(..).partition(|arrival| arrival.peer == peer);
        self.packets = others;
        theirs
    }

    pub fn is_empty(&self) -> bool {
        self.packets.is_empty() && self.transfers.is_empty() && self.orphans.is_empty() && self.losses.is_empty()
    }
}

/// The network, if it is open.
pub fn network() -> Option<&'static Network> {
    NETWORK.get()
}

/// Loads libfabric and opens the endpoint, unless that is done. `route` is this host's address on the way to the
/// others, which settles the interface.
pub fn open(route: Option<IpAddr>) -> Result<NetworkName> {
    let network = NETWORK.get_or_try_init(|| {
        skein_pmi::undisturbed(|| {
            let library = Library::load()?;
            let ((choice, info), _variables) = sizing::choose(|| provider::choose(library, route))?;
            if skein_settings::get().network.network_report {
                let (major, minor) = (library.version >> 16, library.version & 0xffff);
                let gpus = if info.caps & super::api::HMEM != 0 { ", with RDMA for GPUs" } else { "" };
                runtime::report(format_args!("the network is {choice}, through libfabric {major}.{minor}{gpus}"));
            }
            let mut resources = Resources::open(library, &choice, info, 2 * PLACES)?;
            let name = resources.name()?;
            let device = Device::new(resources, longest_frame(&choice))?;
            Result::Ok(Network {
                name,
                longest_chunk: device.capacity - HEADER,
                pins_pages: device.resources.pins_pages(),
                offloads_rma: OFFLOADING.contains(&&*choice.provider),
                thread: NetworkThread::new(device.resources.descriptor),
                connections: Mutex::new(Connections::new(device, choice)),
            })
        })
    })?;
    Ok(network.name)
}

/// A stream pays a system call per frame. The others cut up what is longer than rxm's buffers of 16 KiB.
fn longest_frame(choice: &Choice) -> usize {
    if matches!(&*choice.provider, "tcp" | "net") { HEADER + (64 << 10) } else { 16 << 10 }
}

impl Network {
    pub(super) fn lock(&self) -> MutexGuard<'_, Connections> {
        self.connections.lock()
    }

    /// Begins to take frames in. This process must know its own address by now. The network's thread calls `on_loss`,
    /// with no lock held, when [`Network::take_loss`] has something.
    pub fn start(&'static self, on_loss: fn()) -> Result {
        let me = Peer::me();
        self.lock().introduce_self(
            me.address(),
            &me.neighbor()?.control().signals,
            Job::get().map_or(1, |job| job.size),
        );
        // Programs leave windows and files open, so the helper thread may be in libfabric too.
        worker::stop_at_exit();
        thread::start(self, on_loss)
    }

    /// The connection to a peer on another node. A new one is set up in the background.
    pub fn connect(&self, peer: Peer) -> Result<usize> {
        let address = peer.address();
        let connections = &mut *self.lock();
        self.thread.remind(connections);
        connections.connect(peer, &address)
    }

    /// Whether the connection takes another packet.
    pub fn has_room(&self, connection: usize) -> bool {
        let connection = &self.lock().table[connection];
        // With no thread of the network, what waits here would stay until the program's next call.
        connection.has_credit() && (connection.waiting.is_empty() || self.has_thread())
    }

    pub fn is_congested(&self, connection: usize) -> bool {
        self.lock().table[connection].peer_is_congested
    }

    /// Sends a packet for which there was room.
    ///
    /// # Safety
    /// `len` is at most [`Network::longest_chunk`], and `fill` writes no more than that many bytes.
    pub unsafe fn push(&self, connection: usize, label: Label, len: usize, fill: impl FnOnce(*mut u8)) {
        let connections = &mut *self.lock();
        // SAFETY: the caller's promise.
        unsafe { connections.send(connection, Subject::Packet(label.kind), (label.envelope, label.word), len, fill) };
        if connections.is_held_up() || !connections.device.is_drained() {
            self.thread.remind(connections);
        }
    }

    /// Lets the provider work, and moves what has arrived to `arrivals`, which is empty. False means that it still is.
    #[inline]
    pub fn collect(&self, arrivals: &mut Arrivals) -> bool {
        let connections = &mut *self.lock();
        self.thread.note_poll(connections);
        if connections.arrivals.is_empty() {
            connections.pump();
        }
        connections.has_news().then(|| connections.hand_over(arrivals)).is_some()
    }

    /// Ends the connection to a dead peer, and moves its packets that have not been collected to `unheard`. Gives how
    /// many have been sent and received on it.
    pub fn bury(&self, peer: Peer, unheard: &mut VecDeque<Arrival>) -> [u64; 2] {
        let Connections { table, device, arrivals, offers, .. } = &mut *self.lock();
        unheard.append(&mut arrivals.take_packets_of(peer));
        offers.open.retain(|&(sender, _)| sender != peer);
        // A peer of another job may have the number of an earlier one.
        let Some(index) = table.iter().rposition(|to| to.known.is_some_and(|(known, _)| known == peer)) else {
            return [0; 2];
        };
        device.write_off(index);
        table[index].bury()
    }

    /// The oldest loss that has not been collected.
    pub fn take_loss(&self) -> Option<Loss> {
        self.lock().arrivals.losses.pop_front()
    }

    /// Lets peers read a send's buffer until [`Network::conceal`]. It fails if the provider cannot register it.
    ///
    /// # Safety
    /// `address` is readable for `len` bytes.
    pub unsafe fn expose(&self, token: u32, address: *const u8, len: usize) -> Option<Remote> {
        if !self.pins_pages {
            // SAFETY: the caller's promise. If the program has broken it, tcp would send other bytes in their place.
            unsafe { maps::touch(address, len) };
        }
        let Connections { offers, device, .. } = &mut *self.lock();
        let start = address.expose_provenance();
        offers.expose(device, token, start..start + len)
    }

    /// The same for a buffer on a GPU, if the provider can.
    pub fn expose_on_gpu(&self, token: u32, start: usize, len: usize) -> Option<Remote> {
        let Connections { offers, device, .. } = &mut *self.lock();
        offers.expose_on_gpu(device, token, start..start + len)
    }

    /// Forgets the offer of a send.
    pub fn conceal(&self, token: u32) {
        self.lock().offers.close(token);
    }

    /// Asks for an offer to be dropped, which takes no credit. Says whether the peer is there to be asked.
    pub fn recall(&self, connection: usize, token: u32, serial: u64) -> bool {
        let connections = &mut *self.lock();
        connections.offers.recalled.insert(token, (connection, serial));
        let is_there = !connections.table[connection].has_ended();
        if is_there {
            connections.send_number(connection, Subject::Packet(Kind::Withdraw), serial);
        }
        is_there
    }

    /// Whether that offer has been recalled, and not yet concealed.
    pub fn is_recalled(&self, token: u32, serial: u64) -> bool {
        self.lock().offers.recalled.get(&token).is_some_and(|&(_, recalled)| recalled == serial)
    }

    /// Whether a peer's offer has not been withdrawn. With `take`, it never will be.
    pub fn offer_stands(&self, sender: Peer, serial: u64, take: bool) -> bool {
        let open = &mut self.lock().offers.open;
        if take { open.remove(&(sender, serial)) } else { open.contains(&(sender, serial)) }
    }

    /// Starts to read or write a peer's memory, unless the provider cannot register the local buffer, or too many short
    /// transfers are under way.
    ///
    /// # Safety
    /// The local buffer stays valid until the token is among the arrivals, unless it
    /// [is buffered](Transfer::is_buffered).
    pub unsafe fn transfer(&self, connection: usize, transfer: Transfer, token: u32) -> bool {
        if transfer.purpose == Purpose::Put && !transfer.is_buffered() && !self.pins_pages {
            // SAFETY: as in `expose`.
            unsafe { maps::touch(transfer.local, transfer.len) };
        }
        let connections = &mut *self.lock();
        self.thread.remind(connections);
        let Connections { table, device: Device { transfers, resources, .. }, arrivals, .. } = connections;
        let (_, number) = table[connection].known.expect("the key came through it");
        // SAFETY: the caller's promise.
        let is_started = unsafe { transfers.add(resources, transfer, Ticket { connection, number, token }) }.is_some();
        transfers.post(resources, |token, error| arrivals.transfers.push((token, error)));
        is_started
    }

    /// For a thread that has armed a doorbell and wants to sleep. Hands over to the network's thread, unless there is
    /// work now.
    pub fn watch(&self) -> bool {
        let connections = &mut *self.lock();
        let may_sleep = connections.arrivals.is_empty() && connections.device.resources.may_sleep();
        if may_sleep {
            self.thread.summon(connections);
        }
        may_sleep
    }

    /// For a call that returns to the program with an operation under way. The thread sees to it if no poll follows.
    pub fn note_departure(&self) {
        if !self.thread.note_departure() {
            self.thread.remind(&self.lock());
        }
    }

    pub fn has_thread(&self) -> bool {
        self.thread.is_on_duty()
    }

    /// Tells every peer that this process needs nothing more.
    pub fn send_close(&self) {
        self.lock().send_close();
    }

    /// Tells the processes of other jobs that their packets have arrived, so that they do not miss this one later.
    /// False means that some of that still waits here, as while the provider connects.
    pub fn confirm_arrivals(&self) -> bool {
        self.lock().confirm_arrivals()
    }

    /// Whether `peer` has said its last word.
    pub fn has_parted_from(&self, peer: Peer) -> bool {
        let connections = &self.lock().table;
        connections.iter().any(|to| to.known.is_some_and(|(known, _)| known == peer) && to.has_ended())
    }

    /// Whether some peer would lose a message, or miss this process, if it exited now. It looks whether such a one has
    /// reached the time limit, since the network's thread is gone once the exit has begun.
    pub fn needs_a_peer(&self) -> bool {
        let connections = &mut *self.lock();
        if skein_settings::get().network.network_thread {
            connections.tick();
        }
        connections.needs_a_peer() || !connections.arrivals.losses.is_empty()
    }

    /// Whether, after the `Close`, all peers have had their last words.
    pub fn has_parted(&self) -> bool {
        self.lock().has_parted()
    }

    /// The provider with its interface, and libfabric's version.
    pub fn describe(&self) -> (String, String) {
        let Choice { provider, domain, .. } = self.lock().choice.clone();
        let version = Library::load().map_or(0, |library| library.version);
        (format!("{provider} on {domain}"), format!("libfabric {}.{}", version >> 16, version & 0xffff))
    }

    /// How many frames have come before their turn.
    pub fn reordered(&self) -> u64 {
        self.lock().reordered
    }
}
