//! What each rank of `skein selftest` does. `docs/troubleshooting/selftest.md` is the manual.
//!
//! It calls the engine as the shell does. A rank works with its two neighbours in a ring, so a check takes the same time
//! in a job of any size, and the page has the same length.
//!
//! | Module | Job |
//! |---|---|
//! | `facts` | The hosts, their binding, network cards and versions |
//! | `messages`, `collectives`, `windows`, `file` | The checks of the paths |
//! | `timings` | The main rows, and the hosts that are slow |
//! | `page` | What all ranks have found, as text |
//! | `site` | The job's rings of ranks |
//! | `data` | Bytes that a receiver can verify |
//! | `watch` | Ending a job that hangs or fails, with the name of the path |

mod collectives;
mod data;
mod facts;
mod file;
mod messages;
mod page;
mod site;
mod timings;
mod watch;
mod windows;

use skein_engine::construct::init;
use skein_settings::Reading;

use self::page::Page;
use self::site::Site;
use self::watch::OrEnd;

/// Runs one rank, and says whether all was well. The process must have no other thread, and not have read its settings.
pub fn run() -> bool {
    let given = Reading::of(std::env::vars_os());
    watch::start(&given);
    init::init(init::ThreadLevel::Single).or_end();
    let site = Site::new();
    let mut page = Page::new(&site);
    facts::describe(&page, &site, &given);

    page.heading("Paths");
    messages::check(&mut page, &site);
    collectives::check(&mut page, &site);
    windows::check(&mut page, &site);
    file::check(&mut page, &site);
    timings::measure(&mut page, &site);

    watch::begin("ending the job");
    init::finalize().or_end();
    page.finish()
}
