//! The hints that take effect (MPI 4.1 §14.2.8). A hint with a value that makes no sense is ignored.

use skein_settings::Aggregation;

use super::collectives::{Collectives, now};
use super::division;
use super::lustre::{Stripes, Wish};
use crate::base::error::Result;
use crate::base::info::Info;

/// Less than a page is never worth a system call, and positions in a buffer are kept in 32 bits.
const BUFFER_SIZES: std::ops::RangeInclusive<usize> = 4096..=1 << 30;

/// Large enough to hide the cost of a round or a system call, and small enough to stay in the last-level cache.
const DEFAULT_BUFFER: usize = 4 << 20;

/// What a new file's permissions are before the umask, unless a hint says.
const PERMISSIONS: u32 = 0o666;

/// When an optimisation is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Switch {
    Automatic,
    Enable,
    Disable,
}

impl Switch {
    /// In the order of declaration.
    const ALL: [Self; 3] = [Self::Automatic, Self::Enable, Self::Disable];

    fn word(self) -> &'static str {
        match self {
            Self::Automatic => "automatic",
            Self::Enable => "enable",
            Self::Disable => "disable",
        }
    }

    fn read(info: &Info, key: &str) -> Option<Self> {
        let text = info.get(key)?;
        Self::ALL.into_iter().find(|each| each.word().eq_ignore_ascii_case(text))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hints {
    /// Two-phase aggregation.
    pub aggregate_reads: Switch,
    pub aggregate_writes: Switch,
    pub aggregators: usize,
    pub aggregation_buffer: usize,
    /// Reading a whole stretch of the file to pick pieces from it.
    pub sieve: Switch,
    pub sieve_buffer: usize,
    /// Those that the file has, whatever was asked for.
    pub stripes: Stripes,
}

impl Hints {
    /// Gives all ranks the hints of rank 0.
    pub fn of_first_rank(self, collectives: Collectives) -> Result<Self> {
        let switches = [self.aggregate_reads, self.aggregate_writes, self.sieve].map(|switch| switch as usize);
        let sizes = [self.aggregators, self.aggregation_buffer, self.sieve_buffer];
        let [switches, [aggregators, aggregation_buffer, sieve_buffer], [unit, servers, _]] =
            now(collectives.broadcast([switches, sizes, [self.stripes.unit, self.stripes.servers, 0]], 0))?;
        let stripes = Stripes { unit, servers };
        let [aggregate_reads, aggregate_writes, sieve] = switches.map(|switch| Switch::ALL[switch]);
        Ok(Self { aggregate_reads, aggregate_writes, aggregators, aggregation_buffer, sieve, sieve_buffer, stripes })
    }

    pub fn new(aggregators: usize, stripes: Stripes) -> Self {
        let aggregate = match skein_settings::get().io.io_aggregation {
            Aggregation::Auto => Switch::Automatic,
            Aggregation::On => Switch::Enable,
            Aggregation::Off => Switch::Disable,
        };
        Self {
            aggregate_reads: aggregate,
            aggregate_writes: aggregate,
            aggregators: division::fitting_aggregators(aggregators, stripes),
            aggregation_buffer: DEFAULT_BUFFER,
            sieve: Switch::Automatic,
            sieve_buffer: DEFAULT_BUFFER,
            stripes,
        }
    }

    pub fn updated(self, info: &Info, ranks: usize) -> Self {
        let both = info.flag("collective_buffering").map(|on| if on { Switch::Automatic } else { Switch::Disable });
        let positive = |key| info.parse::<usize>(key).filter(|&number| number > 0);
        let buffer = |key| positive(key).map(|bytes| bytes.clamp(*BUFFER_SIZES.start(), *BUFFER_SIZES.end()));
        Self {
            aggregate_reads: Switch::read(info, "romio_cb_read").or(both).unwrap_or(self.aggregate_reads),
            aggregate_writes: Switch::read(info, "romio_cb_write").or(both).unwrap_or(self.aggregate_writes),
            aggregators: positive("cb_nodes").map_or(self.aggregators, |count| count.min(ranks)),
            aggregation_buffer: buffer("cb_buffer_size").unwrap_or(self.aggregation_buffer),
            sieve: Switch::read(info, "romio_ds_read").unwrap_or(self.sieve),
            sieve_buffer: buffer("ind_rd_buffer_size").unwrap_or(self.sieve_buffer),
            stripes: self.stripes,
        }
    }

    pub fn info(self) -> Info {
        let buffering = [self.aggregate_reads, self.aggregate_writes] != [Switch::Disable; 2];
        let mut info = Info::from_iter([
            ("collective_buffering", buffering.to_string()),
            ("romio_cb_read", self.aggregate_reads.word().into()),
            ("romio_cb_write", self.aggregate_writes.word().into()),
            ("cb_nodes", self.aggregators.to_string()),
            ("cb_buffer_size", self.aggregation_buffer.to_string()),
            ("romio_ds_read", self.sieve.word().into()),
            ("ind_rd_buffer_size", self.sieve_buffer.to_string()),
        ]);
        let stripes = [("striping_unit", self.stripes.unit), ("striping_factor", self.stripes.servers)];
        info.extend(stripes.into_iter().filter(|&(_, value)| value > 0).map(|(key, value)| (key, value.to_string())));
        info
    }
}

/// The hints that count only when a file is created.
#[derive(Clone, Copy)]
pub(super) struct NewFile {
    pub permissions: u32,
    pub stripes: Wish,
}

impl NewFile {
    pub fn of(info: &Info) -> Self {
        let given = info.get("file_perm").and_then(|octal| u32::from_str_radix(octal, 8).ok());
        Self { permissions: given.filter(|&bits| bits <= 0o777).unwrap_or(PERMISSIONS), stripes: Wish::of(info) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_read_as_typed_and_nonsense_is_ignored() {
        let typed = [("romio_cb_write", " Enable\r"), ("collective_buffering", "FALSE"), ("cb_nodes", "99")];
        let info = Info::from_iter(typed.into_iter().chain([("cb_buffer_size", "-5"), ("ind_rd_buffer_size", "1")]));
        let hints = Hints::new(4, Stripes::default()).updated(&info, 4);
        assert_eq!((hints.aggregate_reads, hints.aggregate_writes), (Switch::Disable, Switch::Enable));
        assert_eq!((hints.aggregators, hints.aggregation_buffer, hints.sieve_buffer), (4, DEFAULT_BUFFER, 4096));
        assert_eq!(Hints::new(4, Stripes::default()).updated(&hints.info(), 4), hints);
    }
}
