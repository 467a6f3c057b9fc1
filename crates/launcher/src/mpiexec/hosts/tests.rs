use std::ffi::OsString;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::layout::{Hosts, process_mapping};
use super::*;
use crate::options::{App, Options};

fn spelt(entries: Result<Vec<Entry>, String>) -> String {
    entries.map_or_else(
        |why| why,
        |all| Vec::from_iter(all.iter().map(|it| format!("{}:{}", it.name, it.slots.unwrap_or(1)))).join(" "),
    )
}

fn job(line: &str, allocation: Option<&str>) -> Result<(Hosts, Vec<Vec<usize>>), String> {
    let options = Options::parse(line.split(' ').map(OsString::from).collect())?;
    Hosts::for_job(&options, allocation.map(|list| from_list(list).unwrap()).as_deref())
}

/// A letter for each rank's host, and `.` for this machine.
fn letters(hosts: &Hosts, places: &[usize]) -> String {
    places.iter().map(|host| if *host == HERE { "." } else { hosts.name(*host) }).collect()
}

#[test]
fn every_spelling_of_a_host_is_read() {
    let text = "a\nb:2\nc slots=3 max_slots=9\nd Max-Slots = 4\ne:5 binding=x user=me\nfd00::1\n[fd00::2]:6\n[fd00::3]";
    assert_eq!(spelt(from_lines(text)), "a:1 b:2 c:3 d:4 me@e:5 fd00::1:1 fd00::2:6 fd00::3:1");
    assert_eq!(spelt(from_list("a:2, b ,,me@c")), "a:2 b:1 me@c:1");
}

#[test]
fn a_name_is_never_a_flag_or_a_command() {
    for name in ["-oProxyCommand", "a;b", "$(a)", "a,b", ":2", "a user=-l", "slots=2", "n[1-2]", "a@b@c"] {
        let message = spelt(from_lines(&format!("good\n\n{name}")));
        assert!(message.starts_with("line 3, ") && message.contains("not the name of a host"), "{name}: {message}");
    }
}

#[test]
fn allocations_are_read() {
    let read = |pairs: &[(&str, &str)]| {
        allocation::read_from(&|name| pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into()))
            .map(spelt)
    };
    let list = ("SLURM_JOB_NODELIST", "n[09-10,7],r[1-2]x[3]b");
    assert_eq!(read(&[list, ("SLURM_TASKS_PER_NODE", "2(x3),1,4")]).unwrap(), "n09:2 n10:2 n7:2 r1x3b:1 r2x3b:4");
    let in_step = [("SLURM_NODELIST", "a,b"), ("SLURM_TASKS_PER_NODE", "1"), ("SLURM_JOB_CPUS_PER_NODE", "8(x2)")];
    assert_eq!(read(&in_step).unwrap(), "a:8 b:8");
    assert_eq!(read(&[("LSB_MCPU_HOSTS", "a 2 b 3 ")]).unwrap(), "a:2 b:3");
    assert!(read(&[("LSB_MCPU_HOSTS", "a 2 b")]).unwrap().starts_with("LSB_MCPU_HOSTS has a number of slots"));
    assert!(read(&[("SLURM_NODELIST", "n[0-999][0-999]")]).unwrap().contains("at most 65536 hosts"));
    assert_eq!(read(&[]), None);
}

#[test]
fn ranks_are_dealt_to_hosts() {
    for (line, allocation, expected) in [
        ("-n 2 x : y", None, "..|."),
        ("-hosts a,b -n 5 x", None, "ababa"),
        ("-hosts a:2,localhost,A x", None, "aa.a"),
        ("-hosts a,a,b -ppn 3 x", None, "aaabbb"),
        ("-hosts a,b --map-by ppr:2:node -n 5 x", None, "aabba"),
        ("-H a:3,b:1,c:2 --map-by node x", None, "abcaca"),
        ("-hosts a:2,b:2 -n 1 x : -host c -n 2 y : -n 2 z", None, "a|cc|ab"),
        ("x", Some("a:2,b:1"), "aab"),
        ("-n 2 x", Some("a:2,b:1"), "aa"),
        ("-pernode x", Some("a:2,b:1"), "ab"),
        ("x : -n 2 y", Some("a:2,b:1"), "a|ab"),
        ("-host b x", Some("a:2,b:1"), "b"),
        ("-host a --add-host b:2 x", None, "abb"),
        ("-hosts-group [1-3] -ppn 2 x", None, "112233"),
        ("--nolocal x", Some("a,localhost:2,b"), "ab"),
        ("-order-nodes DESCENDING x", Some("a,b:2,c:3"), "cccbba"),
        ("-order-nodes ascending --max-vm-size 2 x", Some("a:3,b:2,c:1"), "cbb"),
        ("--map-by seq x", Some("a:2,b:2,a:4"), "aba"),
        ("--rank-by node -n 4 x", Some("a:3,b:3"), "abaa"),
        ("--bynode --rank-by slot -n 4 x", Some("a:3,b:3"), "aabb"),
        ("-rankmap 1,(0,2,2) -n 6 x", Some("a,b"), "baabbb"),
        ("--oversubscribe --mca rmaps_base_no_oversubscribe 1 -n 4 x", Some("a:2,b:1"), "aaba"),
        ("--byslot --mca rmaps_base_mapping_policy node x", Some("a:2,b:1"), "aab"),
        ("-hostlist a,b -n 3 x", None, "aba"),
        ("--nooversubscribe -n 3 x", Some("a:2,b:1"), "aab"),
    ] {
        let (hosts, places) = job(line, allocation).unwrap();
        assert_eq!(Vec::from_iter(places.iter().map(|places| letters(&hosts, places))).join("|"), expected, "{line}");
    }
    let refusal = |line| job(line, Some("a:2,b:1")).err().unwrap();
    assert!(refusal("--map-by :NoOversubscribe -n 4 x").contains("a has slots for 2 of its 3 ranks"));
    assert!(refusal("-rankmap 2 x").contains("host number 2, but the job has hosts 0 to 1"));
    assert!(refusal("-host localhost --nolocal x").contains("no other host"));
    assert!(job("-n 4096 x : y", None).err().unwrap().contains("4097 ranks on"));
    assert!(job("-hosts a,b -n 65536 x : y", None).err().unwrap().contains("over 65536 ranks"));
}

#[test]
fn spawned_ranks_take_free_slots_and_then_their_parents_host() {
    let (hosts, _) = job("-hosts a:2,b:2 -n 1 x", None).unwrap();
    let spawn = |count, hint: Option<&str>| {
        let app = App { count: Some(count), hosts: hint.map(|list| from_list(list).unwrap()), ..App::default() };
        hosts.for_spawn(&app, 1, &mut [0, 1, 0]).map_or_else(|why| why, |places| letters(&hosts, &places))
    };
    assert_eq!([spawn(5, None), spawn(3, Some("B,localhost"))], ["abbaa", "b.b"]);
    assert!(spawn(1, Some("c")).contains("names c, which is not among the hosts"));
}

const WORDS: &str = "(a|node7|-|:|::1|slots|user|=|4|0|99999999999999999999| |\t|\r|\n|#|@|,|\\[|\\]|é|\\PC){0,12}";

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::with_cases(3000) })]

    #[test]
    fn a_file_reads_the_same_however_it_is_typed(
        lines in prop::collection::vec(("[a-z][a-z0-9.-]{0,6}", 1..99usize, 0..3, "[ \t]{0,2}", "(#[ -~]{0,9})?"), 1..6),
        end in "\n|\r\n|\r|\n\n|\r\n \t\r\n|\n# note:2\n",
    ) {
        let typed = lines.iter().map(|(name, slots, form, space, comment)| match form {
            0 => format!("{space}{name}:{slots}{space}{comment}"),
            1 => format!("{name}\t{space}slots={slots}{comment}"),
            _ => format!("{name} SLOTS{space}={space}{slots} max_slots=99 {comment}"),
        });
        let expected = lines.iter().map(|(name, slots, ..)| Entry { name: name.clone(), slots: Some(*slots) });
        prop_assert_eq!(from_lines(&Vec::from_iter(typed).join(&end)), Ok(expected.collect()));
    }

    #[test]
    fn rubbish_gives_harmless_names_or_the_number_of_a_line(text in WORDS) {
        match from_lines(&text) {
            Ok(entries) => for Entry { name, slots } in entries {
                prop_assert!(!name.starts_with('-') && shlex::split(&name) == Some(vec![name]) && slots != Some(0));
            },
            Err(why) => prop_assert!(why.starts_with("line ") || why == "names no host"),
        }
    }

    #[test]
    fn rubbish_in_a_rank_file_is_named(text in "(rank|RANK 0=a|rank 1 = \\+n0| slot=|0|1|\\*|:|;|,|-|=| |\r|\n|99999999999|é){0,9}") {
        let outcome = targets::from_lines(&text);
        prop_assert!(outcome.err().is_none_or(|why| why.starts_with("line ") || why.starts_with("has no line for rank")));
    }

    #[test]
    fn rubbish_from_slurm_stays_within_the_limit(list in "(n|,|-|\\[|\\]|0|7|12|\\[1-9\\]|18446744073709551615){0,9}") {
        prop_assert!(allocation::expand(&list).is_none_or(|names| (1..=65536).contains(&names.len())));
    }

    #[test]
    fn the_process_mapping_says_which_ranks_share_a_host(places in prop::collection::vec(0..3usize, 1..12)) {
        let text = process_mapping(&places);
        let numbers = Vec::from_iter(text.split(['(', ',', ')']).filter_map(|word| word.parse::<usize>().ok()));
        let runs = numbers.chunks(3).flat_map(|run| (run[0]..run[0] + run[1]).flat_map(|node| vec![node; run[2]]));
        let nodes = Vec::from_iter(runs.cycle().take(places.len()));
        let firsts = |all: &[usize]| Vec::from_iter(all.iter().map(|one| all.iter().position(|other| other == one)));
        prop_assert_eq!(firsts(&nodes), firsts(&places));
    }
}
