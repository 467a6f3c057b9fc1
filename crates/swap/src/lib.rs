//! The swap: a program that was linked against another MPI library loads ours. `docs/mpi/abis.md` is its manual.
//!
//! The work is done inside the dynamic loader, by the library in `audit/`. This crate names that library in a
//! program's environment.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, OsString};
use std::path::{Path, PathBuf};

use skein_settings::Reading;

const VARIABLE: &str = "LD_AUDIT";
const LIBRARY: &str = "libskein-swap.so";
const NO_CLEAN_UP: &str = "--run-libc-freeres=no ";

/// Before this version any auditor makes glibc send each lazily bound call through its profiling trampoline (its bug
/// 15533), which is slow, and on AArch64 loses the address for a returned structure (bug 26643). The trampoline is
/// installed only for lazy binding. `LD_BIND_NOW` turns that off, for `dlopen` too; linking with `-z now` does not.
const FIRST_SAFE_GLIBC: [u32; 2] = [2, 35];

/// The `lib` folder of the installation that this command belongs to.
pub fn library_folder() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.parent()?.parent()?.join("lib"))
}

/// Turns the swap on in a program's environment, or off if the settings there say so. Call it on the host
/// that runs the program.
pub fn prepare(environment: &mut BTreeMap<OsString, OsString>) {
    let settings = Reading::of(&*environment).settings.launcher;
    let library =
        library_folder().map(|folder| folder.join(LIBRARY)).filter(|library| settings.swap && library.exists());
    let inherited = environment.remove(&OsString::from(VARIABLE)).unwrap_or_default();
    match audit_list(&inherited, library.as_deref()) {
        Ok(list) if list.is_empty() => {}
        Ok(list) => {
            environment.insert(VARIABLE.into(), list);
            if library.is_some() && settings.swap_binds_now.unwrap_or_else(|| profiles_lazy_calls(&glibc_version())) {
                environment.insert("LD_BIND_NOW".into(), "1".into());
            }
            // With any auditor, glibc's clean-up for valgrind frees blocks that `malloc` never gave out.
            let users = environment.entry("VALGRIND_OPTS".into()).or_default();
            if !users.as_encoded_bytes().starts_with(NO_CLEAN_UP.as_bytes()) {
                *users = [NO_CLEAN_UP.as_ref(), users.as_os_str()].into_iter().collect();
            }
        }
        Err(_) => {
            eprintln!("skein: other MPI libraries cannot be replaced, because Skein MPI's folder has `:` in its path");
            environment.insert(VARIABLE.into(), inherited);
        }
    }
}

fn glibc_version() -> String {
    // SAFETY: it gives a constant string.
    unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy().into()
}

fn profiles_lazy_calls(version: &str) -> bool {
    version.split('.').map_while(|number| number.parse::<u32>().ok()).lt(FIRST_SAFE_GLIBC)
}

/// The user's own auditors, then ours. That of an outer `mpiexec` goes, since it may be another installation's.
fn audit_list(inherited: &OsString, ours: Option<&Path>) -> Result<OsString, env::JoinPathsError> {
    let users = env::split_paths(inherited).filter(|path| !path.as_os_str().is_empty() && !path.ends_with(LIBRARY));
    env::join_paths(users.chain(ours.map(Into::into)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        assert_eq!(["2.9", "2.34", "2.34.9000"].map(profiles_lazy_calls), [true; 3]);
        assert_eq!(["2.35", "2.100", "3.0"].map(profiles_lazy_calls), [false; 3]);
    }

    #[test]
    fn the_users_auditors_stay_and_ours_is_there_once() {
        let list = |inherited: &str, ours: Option<&str>| audit_list(&inherited.into(), ours.map(Path::new));
        let ours = Some("/new/libskein-swap.so");
        assert_eq!(list("", ours).unwrap(), "/new/libskein-swap.so");
        assert_eq!(list("a.so::/old/libskein-swap.so:b.so", ours).unwrap(), "a.so:b.so:/new/libskein-swap.so");
        assert_eq!(list("/old/libskein-swap.so:a.so", None).unwrap(), "a.so");
        assert!(list("", Some("/a:b/libskein-swap.so")).is_err());
    }
}
