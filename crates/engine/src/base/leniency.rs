//! Whether mistakes are accepted that Open MPI accepts, and that programs built for it therefore make.

use std::sync::OnceLock;

use super::error::Error;

static REPORT: OnceLock<fn(Error)> = OnceLock::new();

/// Accepts them from now on. `report` hears of each while the job is checked.
pub fn allow(report: fn(Error)) {
    REPORT.get_or_init(|| report);
}

/// Whether a call goes on despite this mistake.
#[cold]
pub fn forgives(mistake: impl FnOnce() -> Error) -> bool {
    let Some(report) = REPORT.get() else { return false };
    if skein_settings::get().tools.check {
        report(mistake());
    }
    true
}
