//! The hint that lists the kinds of memory that buffers may be in (MPI 4.1 §11.4.3).
//!
//! Every kind is served without being asked for. But a program finds what it has asked for in its own spelling.

use crate::base::info::Info;
use crate::object::Group;

pub const KEY: &str = "mpi_memory_alloc_kinds";

/// Each kind, with its restrictors.
const KINDS: [(&str, &[&str]); 3] = [
    ("mpi", &["alloc_mem", "win_allocate", "win_allocate_shared"]),
    ("system", &[]),
    ("cuda", &["device", "managed", "host"]),
];

/// The value for a session that was given `hints`. Without its own request it has the launcher's.
pub fn granted(hints: &Info) -> String {
    let settings = &skein_settings::get().gpu;
    list(hints.get(KEY).unwrap_or(&settings.memory_alloc_kinds), settings.gpu)
}

/// The value for an object over `group`: that of its session, or else the world model's.
pub fn of(group: &Group) -> String {
    let of_session = group.session.as_ref().and_then(|session| session.info.get(KEY));
    of_session.map_or_else(|| granted(&Info::new()), String::from)
}

fn list(requested: &str, has_gpu: bool) -> String {
    let kinds = KINDS.iter().filter(|(kind, _)| has_gpu || *kind != "cuda");
    let is_served = |request: &&str| {
        let mut words = request.split(':');
        let kind = words.next().and_then(|name| kinds.clone().find(|(kind, _)| kind.eq_ignore_ascii_case(name)));
        kind.is_some_and(|(_, known)| words.all(|word| known.iter().any(|known| known.eq_ignore_ascii_case(word))))
    };
    let mut list = Vec::from_iter(kinds.clone().map(|(kind, _)| *kind));
    for request in requested.split(',').map(str::trim).filter(is_served) {
        if !list.contains(&request) {
            list.push(request);
        }
    }
    list.join(",")
}
