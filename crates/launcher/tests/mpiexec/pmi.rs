//! The library's PMI client against the server. Each test starts itself again as the ranks.

use std::env;
use std::ffi::OsString;

use skein_pmi::spawn::Program;
use skein_pmi::{Client, Manager, Place};

use crate::*;

/// The command line that runs the current test, and only that.
fn this_test() -> [OsString; 4] {
    let name = std::thread::current().name().unwrap().into();
    [env::current_exe().unwrap().into(), "--exact".into(), "--nocapture".into(), name]
}

fn is_rank() -> bool {
    env::var_os("SKEIN_TEST_RANK").is_some()
}

/// Runs `rank` in each rank of a job that `wrapper` starts, and expects `finished` processes to get through it.
fn in_ranks(flags: &str, wrapper: &str, finished: usize, rank: impl FnOnce(&Client)) {
    if is_rank() {
        let Some(client) = Client::from_environment().unwrap() else { return println!("alone") };
        rank(&client);
        client.finalize().unwrap();
        println!("rank is through");
    } else {
        let outcome = run(job(flags, wrapper).arg("wrapper").args(this_test()).env("SKEIN_TEST_RANK", "1"));
        assert_eq!(outcome.lines().iter().filter(|line| line.ends_with("rank is through")).count(), finished);
    }
}

const DIRECTLY: &str = r#"exec "$@""#;

/// Empty for rank 0; for others long enough to be split, and with every byte.
fn value_of(rank: usize) -> Vec<u8> {
    (0..rank * 70_000).map(|index| (index + rank) as u8).collect()
}

#[test]
fn ranks_exchange_values() {
    in_ranks("-n 4 -usize 9", DIRECTLY, 4, |client| {
        let Place { rank, size, universe_size, launcher, .. } = *client.place();
        let next = (rank + 1) % 4;
        assert_eq!((size, universe_size, launcher.unwrap().ranks), (4, Some(9), 4));
        assert!(client.gather(&value_of(rank)).unwrap().unwrap() == (0..4).map(value_of).collect::<Vec<_>>());
        client.put(&format!("key{rank}"), &value_of(rank)).unwrap();
        client.barrier(Some(&mut || client.get("absent").unwrap().is_some())).unwrap();
        assert!(client.get(&format!("key{next}")).unwrap() == Some(value_of(next)));
    });
}

#[test]
fn threads_share_the_connection() {
    in_ranks("-n 2", DIRECTLY, 2, |client| {
        std::thread::scope(|scope| {
            for name in ["a", "b", "c"].map(|name| format!("{name}{}", client.place().rank)) {
                scope.spawn(move || {
                    for round in 0..30 {
                        client.put(&name, &[round]).unwrap();
                        assert_eq!(client.get(&name).unwrap(), Some(vec![round]));
                    }
                });
            }
            (0..30).for_each(|_| client.barrier(None).unwrap());
        });
    });
}

#[test]
fn a_rank_may_initialise_again() {
    in_ranks("-n 2", r#""$@" && "$@""#, 4, |client| {
        client.finalize().unwrap();
        client.resume().unwrap();
        assert_eq!(client.gather(&[client.place().rank as u8]).unwrap().unwrap(), [[0], [1]]);
    });
}

#[test]
fn a_wrapper_may_close_the_socket() {
    in_ranks("-n 2", r#""$@" {PMI_FD}>&- && "$@" {PMI_FD}>&-"#, 4, |client| client.barrier(None).unwrap());
}

#[test]
fn another_socket_is_given_only_for_the_secret() {
    in_ranks("-n 1", r#"SKEIN__SECRET=guess "$@" {PMI_FD}>&-"#, 0, |_| ());
}

#[test]
fn a_program_that_a_rank_starts_is_not_that_rank() {
    in_ranks("-n 2", DIRECTLY, 2, |_| {
        let [program, arguments @ ..] = this_test();
        assert!(run(Command::new(program).args(arguments)).out.contains("alone\n"));
    });
}

#[test]
fn names_are_published_once() {
    in_ranks("-n 1", DIRECTLY, 1, |client| {
        assert!(client.publish(b"my service", b"port 1").unwrap());
        assert!(!client.publish(b"my service", b"port 2").unwrap());
        assert_eq!(client.lookup(b"my service").unwrap().unwrap(), b"port 1");
        assert!(client.unpublish(b"my service").unwrap());
        assert!(!client.unpublish(b"my service").unwrap());
        assert_eq!(client.lookup(b"my service").unwrap(), None);
    });
}

#[test]
fn a_rank_spawns_a_job_and_survives_a_refusal() {
    in_ranks("-n 1", DIRECTLY, 4, |client| {
        if client.place().is_spawned {
            assert_eq!((client.place().size, client.place().appnum), (3, Some(client.place().rank.min(1))));
            assert_eq!(client.parent_note().unwrap().unwrap(), [b'\n'; 300]);
            return client.barrier(None).unwrap();
        }
        let [command, arguments @ ..] = this_test();
        let program =
            |count| Program { count, command: command.clone(), arguments: arguments.to_vec(), info: Vec::new() };
        // The other members of a job that fails are killed at some point, so they must do nothing until then.
        let idle = |count| Program { count, command: "sleep".into(), arguments: vec!["60".into()], info: Vec::new() };
        let missing = Program { command: "no such\nprogram".into(), ..program(1) };
        let refusal = client.spawn(&[idle(1), missing], "", None).unwrap_err();
        assert!(refusal.to_string().contains(r"no such\nprogram"), "{refusal}");
        let plain = Program { count: 1, command: "true".into(), ..Program::default() };
        let refusal = client.spawn(&[idle(2), plain], &"\n".repeat(300), None).unwrap_err();
        assert!(refusal.to_string().contains("rank 2 exited with status 0"), "{refusal}");
        assert!(client.spawn(&[program(usize::MAX)], "", None).is_err());
        client.spawn(&[program(1), program(2)], &"\n".repeat(300), None).unwrap();
    });
}
