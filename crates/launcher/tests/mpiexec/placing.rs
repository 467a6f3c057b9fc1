//! Mapping and binding on pretend machines, and on a host without hwloc.

use crate::*;

const MACHINE: (&str, &str) = ("HWLOC_SYNTHETIC", "pack:2 numa:4 l3:2 core:8 pu:1");

#[test]
fn ranks_are_told_their_pretend_cpus_and_keep_their_real_ones() {
    let all = shell("env -i nproc").out;
    let script = "echo $PMI_RANK $SKEIN__PRETEND_CPUS $(env -i nproc)";
    let outcome = run(job("--map-by ppr:2:socket:PE=3", script).envs([MACHINE]));
    assert_eq!(outcome.lines(), ["0 0-2", "1 3-5", "2 64-66", "3 67-69"].map(|it| format!("{it} {}", all.trim())));

    let outcome = run(job("-n 2 --map-by socket -bind-to core --report-bindings", "").envs([MACHINE]));
    let report = |rank, cpu| format!("skein: rank {rank} is bound to CPUs [{cpu}] of a pretend machine\n");
    assert_eq!(outcome.err, report(0, 0) + &report(1, 64));
}

#[test]
fn an_agent_follows_the_jobs_description_of_the_machine() {
    let script = "echo $PMI_RANK $host $SKEIN__PRETEND_CPUS";
    let outcome = run(hosts::spread("-hosts a,b --map-by ppr:1:socket", script).envs([MACHINE]));
    assert_eq!(outcome.lines(), ["0 a 0-63", "1 a 64-127", "2 b 0-63", "3 b 64-127"]);
}

#[test]
fn without_hwloc_cores_are_known_and_the_rest_is_explained() {
    let without = |flags| run(job(flags, "env -i nproc").env("SKEIN_HWLOC", "absent.so"));
    assert_eq!(without("-n 2 -bind-to hwthread").lines(), ["1"; 2]);
    let by_socket = without("-bind-to socket");
    by_socket.ended(0, &["counts as one socket", "absent.so"]);
    assert_eq!(by_socket.out, shell("env -i nproc").out);
    without("--map-by ppr:2:numa").ended(2, &["-ppn", "absent.so"]);
    run(job("", "").env("HWLOC_SYNTHETIC", "nonsense")).ended(0, &["HWLOC_SYNTHETIC=\"nonsense\""]);
}
