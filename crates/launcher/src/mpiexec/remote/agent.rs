//! `mpiexec --agent`: a node on another host, which takes its orders over a link.
//!
//! It ends when the link does, and takes an unfinished job with it. So a host that is cut off cleans itself up.

use std::io::{self, IsTerminal, Read};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::Signal;

use super::gate::Invitation;
use super::link::Link;
use crate::node::{self, Node};
use crate::protocol::{Order, Report};
use crate::signals::{self, Signals};
use crate::{Failure, events, hosts};

/// How often SIGKILL is repeated, for orphans that the last one made.
const REPEAT: Duration = Duration::from_millis(20);

/// How long the agent waits for ranks that SIGKILL does not end.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// The most bytes of an invitation.
const INVITATION: u64 = 16 << 20;

#[derive(Clone, Copy)]
enum Source {
    Signals,
    Link,
    Node(node::Source),
}

pub fn run() -> Result<u8, Failure> {
    let (invitation, host) = read_invitation()?;
    let signals = Signals::take_over()?;
    let mut node = Node::new(signals.inherited_mask, true)?;
    let socket = invitation.join(host).map_err(|why| Failure {
        status: 1,
        message: format!(
            "{} cannot reach mpiexec ({why}); set SKEIN_LAUNCHER_ADDRESS to an address that it can reach, or \
             SKEIN_LAUNCHER_PORT to a port that the firewall lets through",
            hosts::own_name()
        ),
    })?;
    let mut link = Link::new(socket, invitation.host_timeout)?;
    let silence = serve(&signals, &mut node, &mut link);
    let deadline = Instant::now() + LAST_WAIT;
    while !node.is_empty() && Instant::now() < deadline {
        node.obey(Order::Signal(libc::SIGKILL));
        std::thread::sleep(REPEAT);
        node.reap();
    }
    silence?.map_or(Ok(0), |why| {
        Err(Failure {
            status: 1,
            message: format!("{} has lost mpiexec and ended its ranks: {why}", hosts::own_name()),
        })
    })
}

/// The invitation, and the number of this host.
fn read_invitation() -> Result<(Invitation, usize), Failure> {
    let mut bytes = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin().take(INVITATION).read_to_end(&mut bytes)?;
    }
    let invitation = Invitation::read(&bytes).ok_or_else(|| {
        Failure::usage(format!(
            "the agent on {} got no invitation from an mpiexec of version {}; every host needs the same version, and \
             ssh must pass standard input on",
            hosts::own_name(),
            env!("CARGO_PKG_VERSION")
        ))
    })?;
    let host = match &invitation.hosts[..] {
        [only] => Some(only),
        several => several.iter().find(|(name, _)| std::env::var("SLURMD_NODENAME").is_ok_and(|own| own == *name)),
    };
    let host = host.ok_or_else(|| Failure::usage(format!("{} is not a host of this job", hosts::own_name())))?.1;
    Ok((invitation, host))
}

/// Returns when the launcher closes the link, as it does at the end, or with the reason when it falls silent.
fn serve(signals: &Signals, node: &mut Node, link: &mut Link) -> Result<Option<String>, Failure> {
    loop {
        node.reports.drain(..).for_each(|report| link.send(&report));
        if let Err(why) = link.advance() {
            if !node.has_rank_under_debugger() {
                return Ok(Some(why));
            }
            // The same debugger has stopped the launcher, to read the table of ranks.
            link.excuse();
        }
        let own =
            [(Source::Signals, PollFd::new(signals.descriptor(), PollFlags::POLLIN)), (Source::Link, link.watched())];
        let watched = own.into_iter().chain(node.watched().map(|(source, it)| (Source::Node(source), it)));
        for source in events::wait(watched, Some(link.deadline()))? {
            match source {
                Source::Node(source) => node.on_ready(source),
                Source::Link => {
                    let Ok(orders) = link.receive() else { return Ok(None) };
                    for order in orders {
                        if matches!(order, Order::Pause) {
                            link.excuse();
                        }
                        node.obey(order);
                    }
                }
                Source::Signals => {
                    while let Some(signal) = signals.next() {
                        match signal {
                            Signal::SIGCHLD => drop(node.reap()),
                            _ if signals::ENDING.contains(&signal) => {
                                node.reports.push(Report::Interrupted(signal as i32))
                            }
                            _ => node.obey(Order::Signal(signal as i32)),
                        }
                    }
                }
            }
        }
    }
}
