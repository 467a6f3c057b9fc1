//! The info keys of a window (MPI 4.1 §12.2.1, §12.2.7).
//!
//! Most are promises that would let a library be lax. Being strict costs nothing here, so they are only remembered.

use crate::base::info::Info;

/// Lets each rank of a shared window have its memory apart from the others'.
pub const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

/// A key, its default, and which values it takes.
struct Hint(&'static str, &'static str, fn(&str) -> bool);

const HINTS: [Hint; 7] = [
    Hint("no_locks", "false", is_flag),
    Hint("accumulate_ordering", "rar,raw,war,waw", is_ordering),
    Hint("accumulate_ops", "same_op_no_op", |value| matches!(value, "same_op" | "same_op_no_op")),
    Hint("mpi_accumulate_granularity", "0", |value| value.parse::<usize>().is_ok()),
    Hint("same_size", "false", is_flag),
    Hint("same_disp_unit", "false", is_flag),
    Hint(NONCONTIGUOUS, "false", is_flag),
];

fn is_flag(value: &str) -> bool {
    matches!(value, "true" | "false")
}

fn is_ordering(value: &str) -> bool {
    value == "none" || value.split(',').all(|order| matches!(order, "rar" | "raw" | "war" | "waw"))
}

/// Takes the hints of `info` that are known and well formed into `given`.
pub fn merge(given: &mut Info, info: &Info) {
    for Hint(key, _, takes) in HINTS {
        let tidy = |value: &str| value.split(',').map(str::trim).collect::<Vec<_>>().join(",").to_ascii_lowercase();
        if let Some(value) = info.get(key).map(tidy).filter(|value| takes(value)) {
            given.set(key, value);
        }
    }
}

/// Every hint, with its default unless it is among those `given`.
pub fn in_use(given: &Info) -> Info {
    HINTS.iter().map(|&Hint(key, default, _)| (key, given.get(key).unwrap_or(default))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_tidied_and_bad_ones_leave_the_old() {
        let mut given = Info::new();
        merge(&mut given, &Info::from_iter([("no_locks", " TRUE\r\n"), ("accumulate_ordering", "RAR,\twaw")]));
        merge(&mut given, &Info::from_iter([("no_locks", "maybe"), ("accumulate_ops", "any"), ("colour", "red")]));
        let used = in_use(&given);
        let values = ["no_locks", "accumulate_ordering", "accumulate_ops", "colour"].map(|key| used.get(key));
        assert_eq!(values, [Some("true"), Some("rar,waw"), Some("same_op_no_op"), None]);
    }
}
