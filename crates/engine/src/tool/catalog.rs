//! Which variables there are, and their categories.

use std::sync::LazyLock;

use skein_settings::Entry;

use self::Class::{Aggregate, Counter, Level};
use crate::coll::select::{self, Collective};
use crate::progress::{self, Counters};

/// How a performance variable behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// How much of something there is now.
    Level,
    /// How many times something has happened.
    Counter,
    /// The sum of an amount over such events.
    Aggregate,
}

/// A performance variable.
pub struct Variable {
    pub name: String,
    pub help: String,
    pub class: Class,
    /// Whether it runs from the start of the process, and cannot be started, stopped, written or reset.
    pub continuous: bool,
    pub(super) read: Box<dyn Fn() -> u64 + Send + Sync>,
}

/// Variables of one subject, by their indices.
pub struct Category {
    pub name: &'static str,
    pub controls: Vec<usize>,
    pub variables: Vec<usize>,
}

/// Everything that a tool can list.
pub struct Catalog {
    pub controls: &'static [Entry],
    pub variables: Vec<Variable>,
    pub categories: Vec<Category>,
}

impl Catalog {
    pub fn get() -> &'static Self {
        static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
            let controls = &skein_settings::reading().entries;
            let mut catalog = Catalog { controls, variables: Vec::new(), categories: Vec::new() };
            for (index, control) in controls.iter().enumerate() {
                catalog.category(control.subject).controls.push(index);
            }
            catalog.add_messages();
            catalog.add_algorithms();
            catalog
        });
        &CATALOG
    }

    fn category(&mut self, name: &'static str) -> &mut Category {
        let index = self.categories.iter().position(|category| category.name == name).unwrap_or_else(|| {
            self.categories.push(Category { name, controls: Vec::new(), variables: Vec::new() });
            self.categories.len() - 1
        });
        &mut self.categories[index]
    }

    fn add(&mut self, category: &'static str, variable: Variable) {
        let index = self.variables.len();
        self.category(category).variables.push(index);
        self.variables.push(variable);
    }

    fn add_messages(&mut self) {
        let mut add = |class, name: &str, help: &str, pick: fn(Counters) -> u64| {
            let (continuous, read) = (class == Class::Level, Box::new(move || pick(progress::counters())));
            self.add("Messages", Variable { name: name.into(), help: help.into(), class, continuous, read });
        };
        add(Level, "posted_receives", "Receives that wait for a message.", |all| all.posted);
        add(Level, "unexpected_messages", "Messages that wait for a receive.", |all| all.unexpected);
        add(Level, "unexpected_bytes", "The memory that those messages take.", |all| all.unexpected_bytes);
        add(Counter, "posted_search_steps", "Posted receives looked at in matching.", |all| all.posted_steps);
        add(Counter, "unexpected_search_steps", "Messages looked at in matching.", |all| all.unexpected_steps);
        add(Aggregate, "inline_bytes", "Bytes sent inside a packet.", |all| all.inline_bytes);
        add(Aggregate, "eager_bytes", "Bytes sent in chunks at once.", |all| all.eager_bytes);
        add(Aggregate, "pipeline_bytes", "Bytes sent in chunks after a match.", |all| all.pipeline_bytes);
        add(Aggregate, "cma_bytes", "Bytes read from a sender's memory.", |all| all.cma_bytes);
        add(Aggregate, "gpu_ipc_bytes", "Bytes copied straight from a sender's GPU buffer.", |all| all.gpu_ipc_bytes);
        add(Aggregate, "mapped_bytes", "Bytes copied from a sender's shared buffer.", |all| all.mapped_bytes);
        add(Aggregate, "rdma_bytes", "Bytes read from a sender on another node.", |all| all.rdma_bytes);
        add(Aggregate, "nic_bytes", "Bytes that the NIC has put or got for this process.", |all| all.nic_bytes);
        add(Counter, "reordered_frames", "Network frames that came before their turn.", |all| all.reordered_frames);
        add(Counter, "inbox_packets", "Packets from senders that had no ring.", |all| all.inbox_packets);
        add(Counter, "launcher_fetches", "Values asked of the launcher.", |all| all.launcher_fetches);
        add(Aggregate, "self_bytes", "Bytes that this process sent to itself.", |all| all.self_bytes);
    }

    fn add_algorithms(&mut self) {
        for collective in Collective::ALL {
            for algorithm in collective.all_algorithms() {
                let (what, how) = (collective.name(), algorithm.name());
                let variable = Variable {
                    name: format!("coll_{what}_{how}"),
                    help: format!("How often this process has run {what} by the algorithm {how}."),
                    class: Class::Counter,
                    continuous: true,
                    read: Box::new(move || select::uses(collective, algorithm)),
                };
                self.add("Algorithms", variable);
            }
        }
    }
}
