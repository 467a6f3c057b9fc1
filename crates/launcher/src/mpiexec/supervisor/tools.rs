//! Passes lines between the clients of `skein status` and `skein debug` and their delegates.

use std::collections::BTreeMap;

use nix::unistd::Pid;
use skein_inspect::wire::{self, Answer};

use super::Supervisor;
use crate::hosts::HERE;
use crate::protocol::{Order, Tool};

pub struct Clients {
    /// By the client's host, and its number there.
    known: BTreeMap<(usize, usize), Client>,
    /// Whether any are served besides those that the launcher starts.
    are_welcome: bool,
}

impl Clients {
    pub fn new(are_welcome: bool) -> Self {
        Self { known: BTreeMap::new(), are_welcome }
    }
}

struct Client {
    /// Those whose delegates have not gone.
    hosts: Vec<usize>,
    /// Delegates start at its first request, since it may only be looking for a job.
    has_asked: bool,
}

impl Supervisor {
    pub(super) fn on_call(&mut self, host: usize, client: usize, pid: Pid) {
        let is_own = host == HERE && (self.debugger.is_prompt(pid) || self.end.describer == Some(pid));
        if !self.clients.are_welcome && !is_own {
            return self.order(host, Order::ToTool { tool: Tool::Client(client), bytes: Vec::new() });
        }
        let hosts = [vec![HERE], self.remotes.linked()].concat();
        self.answer((host, client), &Answer::Greeting { launcher: self.node.name().into(), hosts: hosts.len() });
        self.clients.known.insert((host, client), Client { hosts, has_asked: false });
    }

    /// No bytes mean that the tool has gone.
    pub(super) fn on_tool(&mut self, host: usize, tool: Tool, bytes: Vec<u8>) {
        match tool {
            Tool::Client(number) => {
                let Some(client) = self.clients.known.get_mut(&(host, number)) else { return };
                let is_first = !std::mem::replace(&mut client.has_asked, true) && !bytes.is_empty();
                let tool = Tool::Delegate(host, number);
                for host in client.hosts.clone() {
                    if is_first {
                        self.order(host, Order::Delegate { tool, host });
                    }
                    self.order(host, Order::ToTool { tool, bytes: bytes.clone() });
                }
                if bytes.is_empty() {
                    self.clients.known.remove(&(host, number));
                }
            }
            Tool::Explainer(_) => self.output.show(&String::from_utf8_lossy(&bytes)),
            Tool::Delegate(its_host, number) if bytes.is_empty() => self.on_delegate_gone((its_host, number), host),
            Tool::Delegate(its_host, number) => {
                self.order(its_host, Order::ToTool { tool: Tool::Client(number), bytes })
            }
        }
    }

    /// A lost host takes its delegates and its clients with it.
    pub(super) fn forget_tools(&mut self, host: usize) {
        for client in Vec::from_iter(self.clients.known.keys().copied()) {
            self.on_delegate_gone(client, host);
            if client.0 == host {
                self.on_tool(host, Tool::Client(client.1), Vec::new());
            }
        }
    }

    fn on_delegate_gone(&mut self, client: (usize, usize), host: usize) {
        if self.clients.known.get_mut(&client).is_some_and(|it| it.hosts.extract_if(.., |it| *it == host).count() > 0) {
            self.answer(client, &Answer::Gone { host });
        }
    }

    fn answer(&mut self, (host, client): (usize, usize), answer: &Answer) {
        self.order(host, Order::ToTool { tool: Tool::Client(client), bytes: wire::line(answer) });
    }
}
