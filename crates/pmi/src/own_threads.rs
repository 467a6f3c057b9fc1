//! Which threads of the process are not the program's. They are known by id, since a program may have any name.
//!
//! A thread that is missed here counts as the program's, which is the safe mistake for whoever looks for deadlocks.

use std::ffi::CStr;
use std::fs;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::prctl;
use nix::unistd::gettid;

use crate::sync::Mutex;

/// What the threads of another library inherit from the call that starts them.
const MARK: &CStr = c"skein-library";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It runs only when it has work.
    Worker,
    /// It wakes often, with or without work.
    Poller,
}

static ENLISTED: Mutex<Vec<(i32, Role)>> = Mutex::new(Vec::new());

/// Nobody tells when these end, and ids come round, so each is kept with its time of birth.
static ADOPTED: Mutex<Vec<(i32, u64)>> = Mutex::new(Vec::new());

static ERRANDS: AtomicUsize = AtomicUsize::new(0);

/// `None` for a thread of the program.
pub fn role_of(id: i32) -> Option<Role> {
    let enlisted = ENLISTED.lock().iter().find(|thread| thread.0 == id).map(|thread| thread.1);
    let is_adopted = || ADOPTED.lock().iter().any(|&(known, born)| known == id && birth(id) == Some(born));
    enlisted.or_else(|| is_adopted().then_some(Role::Poller))
}

/// The whole life of a thread that we start.
pub fn run_as<T>(role: Role, life: impl FnOnce() -> T) -> T {
    let id = gettid().as_raw();
    ENLISTED.lock().push((id, role));
    let outcome = life();
    ENLISTED.lock().retain(|thread| thread.0 != id);
    outcome
}

/// Records the threads that `work` starts. The mark tells them from any that the program starts meanwhile.
pub(crate) fn adopting<T>(work: impl FnOnce() -> T) -> T {
    let earlier = ids();
    let name = prctl::get_name().and_then(|name| prctl::set_name(MARK).map(|()| name));
    let outcome = work();
    // Without the mark, nothing is adopted.
    let _ = name.and_then(|name| prctl::set_name(&name));
    let is_marked = |&id: &i32| read(id, "comm").is_some_and(|name| name.trim_end().as_bytes() == MARK.to_bytes());
    let born = ids().into_iter().filter(|id| !earlier.contains(id)).filter(is_marked);
    let mut adopted = ADOPTED.lock();
    adopted.retain(|&(id, born)| birth(id) == Some(born));
    adopted.extend(born.filter_map(|id| Some((id, birth(id)?))));
    outcome
}

/// Makes a call in which the caller may sleep until the kernel, or a thread of another library, has done something for it.
pub fn errand<T>(call: impl FnOnce() -> T) -> T {
    ERRANDS.fetch_add(1, SeqCst);
    let outcome = call();
    ERRANDS.fetch_sub(1, SeqCst);
    outcome
}

/// Whether one of these threads is going to wake one of the program's.
pub fn have_errands() -> bool {
    ERRANDS.load(SeqCst) > 0
}

fn ids() -> Vec<i32> {
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

fn read(id: i32, file: &str) -> Option<String> {
    fs::read(format!("/proc/self/task/{id}/{file}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
}

/// The field `starttime` of proc_pid_stat(5), which is the twentieth after the name.
fn birth(id: i32) -> Option<u64> {
    read(id, "stat")?.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};
    use std::thread;

    use super::*;

    #[test]
    fn threads_are_ours_by_descent_and_not_by_name() {
        let (all_seen, (tell, ids)) = (Barrier::new(5), mpsc::channel());
        let live = || {
            tell.send(gettid().as_raw()).unwrap();
            all_seen.wait();
        };
        let (go, has_begun) = mpsc::channel();
        thread::scope(|scope| {
            thread::Builder::new().name("skein-library".into()).spawn_scoped(scope, live).unwrap();
            let namesake = ids.recv().unwrap();
            scope.spawn(move || has_begun.recv().map(|()| drop(scope.spawn(live))));
            let (bystander, adopted) = adopting(|| {
                go.send(()).unwrap();
                let bystander = ids.recv().unwrap();
                scope.spawn(live);
                (bystander, ids.recv().unwrap())
            });
            scope.spawn(move || run_as(Role::Worker, live));
            let roles = [namesake, bystander, adopted, ids.recv().unwrap()].map(role_of);
            all_seen.wait();
            assert_eq!(roles, [None, None, Some(Role::Poller), Some(Role::Worker)]);
        });
    }
}
