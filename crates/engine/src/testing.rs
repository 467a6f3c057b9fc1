//! What the unit tests share.

pub mod memory;

use proptest::test_runner::{Config, RngSeed};

/// Settings under which a property test tries the same cases in every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x5e1), failure_persistence: None, ..Config::default() }
}
