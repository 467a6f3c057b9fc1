//! The flags of Open MPI 5, of MPICH's Hydra and of Intel MPI.

use crate::hosts::{cluster_shell, spread};
use crate::*;

/// What each launcher's help lists, with a value where one is needed. A `|` ends each flag.
const OPEN_MPI: &str = "-v|--debug-daemons|--debug-daemons-file|--display map|--spawn-timeout 30|--timeout 50|\
    --get-stack-traces|--leave-session-attached|--report-state-on-timeout|--stop-on-exec|--stop-in-init|--stop-in-app|\
    --output tag|--report-child-jobs-separately|--xterm 5|--stdin all|--map-by core|--rank-by slot|--bind-to none|\
    --runtime-options show-progress|-c 2|-N 2|--personality ompi|-H localhost:2|--add-host localhost|--hostfile hosts|\
    --machinefile hosts|--default-hostfile hosts|--path /bin|--add-hostfile hosts|--pmixmca a b|--gpmixmca a b|\
    --preload-files a|--preload-binary|--app-pmix-prefix /|--no-app-prefix|--pset a|--set-cwd-to-session-dir|\
    --show-progress|--wd /|--wdir /|-x PATH|--set-env A=b|--unset-env A|--append-env A[:] b|--prepend-env A[:] b|\
    --allow-run-as-root|--prtemca a b|--forward-signals 10|--keepalive 0|--launch-agent prted|--max-vm-size 1|\
    --no-ready-msg|--system-server|--noprefix|--prefix /|--pmix-prefix /|--report-pid pid|--report-uri uri|--set-sid|\
    --tmpdir /tmp|--tune /dev/null|--dvm system|--hetero-nodes|--mca a b|--gmca a b|--omca a b|--gomca a b|--xml|\
    --tag-output|--timestamp-output|--output-directory copies|--merge-stderr-to-stdout|--display-devel-map|\
    --display-topo localhost|--report-bindings|--display-map|--display-allocation|--oversubscribe|\
    --nooversubscribe -H localhost:2|--use-hwthread-cpus|--cpu-set 0|--cpu-list 0|--bind-to-core|--bynode|--bycore|\
    --byslot|--cpus-per-proc 1|--cpus-per-rank 1|--npernode 2|--pernode|--npersocket 2|--ppr 2:node|--am /dev/null|\
    --amca /dev/null|--rankfile ranks|--map-by rankfile:FILE=ranks|--output-proctable|--stream-buffering 1|--parseable|\
    --enable-recovery|--disable-recovery|--max-restarts 1|--continuous|--initial-errhandler mpi_errors_return|\
    --display-comm|--display-comm-finalize|--arch x|--file x|--no-aggregate-help|--fwd-environment|-q|\
    --with-ft no|--gpu-support off";
const HYDRA: &str = "-genv A b|-genvlist PATH|-genvnone|-genvall|-f hosts|-hosts localhost|-rankmap 0|-wdir /|-env A b|\
    -envlist PATH|-envnone|-envall|-memory-alloc-kinds system|-launcher ssh|-launcher rsh|-launcher fork|-launcher slurm|\
    -launcher lsf|-launcher-exec ssh|-enable-x|-disable-x|-rmk user|-topolib hwloc|-bind-to rr|-bind-to user:0+1,1|\
    -bind-to machine|-bind-to l1icache|-bind-to l4cache|-bind-to ib|-map-by hwthread:2|-membind firsttouch|\
    -membind nexttouch|-membind interleave:0|-demux poll|-disable-hostname-propagation|-errfile-pattern errors|\
    -hybrid-hosts|-iface lo|-localhost localhost|-nameserver localhost:1|-order-nodes ASCENDING|-pmi-port|-ppn 2|\
    -prepend-pattern %r%g%p%h%t|-prepend-rank|-print-all-exitcodes|-profile|-usize SYSTEM|-verbose|\
    -disable-auto-cleanup";
const INTEL: &str = "-aps|-mps|-gdb-args -q|-gtool env:all|-gtoolfile /dev/null|-hosts-group localhost|-s 0,1|\
    -silent-abort|-tune /bin/sh|-print-rank-map|-prepend-timestamp|-prot|-cpu-bind 1|-cpu-bind list:0:0|-rr|-grr 2|\
    -perhost 2|-bootstrap ssh|-bootstrap-exec ssh|-bootstrap-exec-args -q|-ordered-output|-check_mpi|-noconf|\
    -machine hosts|-machines localhost|-machinelist localhost|-gwdir /|-envexcl A|-binding pin=1;cell=unit";

const MACHINE: (&str, &str) = ("HWLOC_SYNTHETIC", "pack:2 numa:1 core:4 pu:2");

#[test]
fn every_flag_of_the_three_launchers_starts_the_job() {
    fs::write(folder().join("hosts"), "localhost slots=2\n").unwrap();
    fs::write(folder().join("ranks"), "rank 0=localhost slot=0\nrank 1=localhost slot=0\n").unwrap();
    for flags in [OPEN_MPI, HYDRA, INTEL].iter().flat_map(|list| list.split('|')) {
        let outcome = run(job(&format!("{flags} -n 2"), "echo RAN").current_dir(folder()));
        assert!(outcome.status == Some(0) && outcome.out.matches("RAN").count() == 2, "{flags}: {outcome:?}");
    }
}

#[test]
fn the_version_names_one_family() {
    let version = shell("$MPIEXEC --version").out;
    assert!(["Skein MPI", "HYDRA build details:", "MPICH"].iter().all(|name| version.contains(name)));
    assert!(!["Open MPI", "OpenRTE", "Intel"].iter().any(|name| version.contains(name)));
}

#[test]
fn cpus_may_be_named() {
    let script = "echo $PMI_RANK $SKEIN__PRETEND_CPUS";
    let cpus = |flags: &str| run(job(flags, script).envs([MACHINE]).current_dir(folder()));
    let file = "\u{feff}# mine\r\nRank 1 = localhost\tSlot = 1:0-1\r\n\r\nrank 0=+n0 slot=0:3;1:*\r\nrank 2=localhost slot=1,7";
    fs::write(folder().join("ranks"), file).unwrap();
    for (flags, expected) in [
        ("--rankfile ranks", "0 6-15|1 8-11|2 2-3,14-15"),
        ("-n 2 --use-hwthread-cpus -rf ranks", "0 3,8-15|1 8-9"),
        ("-n 2 --cpu-set 2-5", "0 4-7|1 8-11"),
        ("-n 2 --cpu-list 2-5 --bind-to none", "0 4-11|1 4-11"),
        ("--cpu-set 5,2 --map-by ppr:1:core", "0 4-5|1 10-11"),
        ("-n 3 --map-by pe-list=5,2:ordered", "0 10-11|1 4-5|2 10-11"),
        ("-n 2 --bind-to cpu-list:ordered --cpu-list 5,2", "0 10-11|1 4-5"),
        ("-n 3 -bind-to user:0+2,9", "0 0,2|1 9|2 0,2"),
        ("-n 2 -binding user:0,2", "0 0|1 2"),
        ("-n 2 -binding pin=1;domain=core", "0 0-1|1 2-3"),
        ("-n 2 -bind-to rr", "0 0|1 1"),
        ("-n 2 -cpu-bind list:0-5,7:9", "0 0-5,7|1 9"),
        ("-n 2 -genv I_MPI_PIN_PROCESSOR_LIST 7,3-4", "0 7|1 3"),
        ("-n 2 -genv I_MPI_PIN_DOMAIN [55,AA00]", "0 0,2,4,6|1 9,11,13,15"),
        ("-n 2 -genv I_MPI_PIN_DOMAIN omp:compact -genv OMP_NUM_THREADS 4", "0 0-3|1 4-7"),
        ("-n 2 --mca hwloc_base_binding_policy core", "0 0-1|1 2-3"),
        ("-n 2 --mca hwloc_base_binding_policy core -bind-to socket", "0 0-7|1 8-15"),
    ] {
        assert_eq!(cpus(flags).lines().join("|"), expected, "{flags}");
    }
    cpus("-bind-to user:99").ended(0, &["rank 0 may use all CPUs", "no CPU 99"]);
    cpus("-n 4 -rf ranks").ended(2, &["no line for rank 3"]);
    cpus("-genv I_MPI_PIN_DOMAIN rack").ended(0, &["I_MPI_PIN_DOMAIN has no effect", "\"rack\""]);
    assert_eq!(run(&mut job("-n 2 --cpu-set 0 --use-hwthread-cpus", "env -i nproc")).lines(), ["1"; 2]);
}

#[test]
fn a_rank_file_names_hosts_and_their_cores() {
    fs::write(folder().join("ranks"), "rank 0=b slot=1\nrank 1=a slot=2\nrank 2=b slot=3\n").unwrap();
    let mut command = spread("-rf ranks", "echo $PMI_RANK $host $SKEIN__PRETEND_CPUS");
    assert_eq!(run(command.envs([MACHINE]).current_dir(folder())).lines(), ["0 b 2-3", "1 a 4-5", "2 b 6-7"]);
    let mut command = spread("-hosts a:4,b:4 -n 6 --map-by socket:span", "echo $PMI_RANK$host");
    assert_eq!(run(command.envs([MACHINE])).lines(), ["0a", "1a", "2b", "3b", "4a", "5b"]);
}

#[test]
fn memory_may_be_bound() {
    let policy = |flags| run(&mut job(flags, "head -n 1 /proc/self/numa_maps | cut -d ' ' -f 2"));
    policy("-membind bind:4000").ended(0, &["no NUMA node 4000"]);
    // A kernel may lack NUMA, and a container may forbid the call.
    // SAFETY: the default policy takes no mask.
    if unsafe { libc::syscall(libc::SYS_set_mempolicy, libc::MPOL_DEFAULT, 0usize, 0usize) } == 0 {
        assert_eq!(
            [policy("-membind bind:0").out, policy("-membind interleave:0").out],
            ["bind:0\n", "interleave:0\n"]
        );
    }
}

#[test]
fn output_is_labelled_merged_and_copied() {
    let both = "echo a; echo 'b<' >&2";
    let outcome = run(&mut job("--output rank,merge", both));
    assert_eq!((&*outcome.out, &*outcome.err), ("[0]<stdout>:a\n[0]<stdout>:b<\n", ""));
    let document = "<mpiexec>\n<stderr rank=\"0\">b&lt;</stderr>\n</mpiexec>\n";
    assert_eq!(run(&mut job("--xml", "printf 'b<' >&2")).out, document);
    let shapes =
        "for flags in --timestamp-output '--output TAG,time' -prepend-timestamp; do $MPIEXEC $flags echo a; done |
        sed -E 's/... ... .. ..:..:.. [0-9]{4}|[0-9]{4}-..-.. ..:..:../DATE/'";
    assert_eq!(shell(shapes).out, "[DATE]<stdout>:a\n[DATE][1,0]<stdout>:a\nDATE : a\n");
    let files = "rm -rf d f.*; $MPIEXEC --output-directory d echo a; $MPIEXEC --output file=f:nocopy echo b
        cat d/1/rank.0/stdout f.1.0.out";
    assert_eq!(shell(files).out, "a\na\nb\n");
    let raw = "rm -f go; $MPIEXEC --output raw sh -c 'printf a; until [ -e go ]; do sleep 0.01; done; echo c' : \
        sh -c 'until [ -s out ]; do sleep 0.01; done; echo b; until grep -q b out; do sleep 0.01; done; touch go' > out; cat out";
    assert_eq!(shell(raw).out, "ab\nc\n");
}

#[test]
fn several_ranks_may_read_the_input() {
    let sum = shell("seq 100000 | cksum").out;
    let all = cluster_shell("seq 100000 | $MPIEXEC -hosts localhost:2,a:2 --stdin all cksum");
    assert_eq!(all.lines(), [sum.trim(); 4]);
    let one_leaves = cluster_shell("seq 100000 | $MPIEXEC -hosts a,localhost:2 -s 0-1 -n 1 true : -n 2 cksum");
    assert_eq!(one_leaves.lines(), [sum.trim(), "4294967295 0"]);
}

#[test]
fn the_plan_and_the_ends_are_shown() {
    let outcome = run(&mut job("-hosts a:2,b -n 4 --display-allocation --do-not-launch", "echo started"));
    let lines =
        ["a has 2 slots", "b has 1 slot", "a gets ranks 0-1,3", "b gets rank 2", "as asked, no rank is started"];
    assert_eq!((outcome.status, &*outcome.out), (Some(0), ""));
    assert_eq!(outcome.err, lines.map(|line| format!("skein: {line}\n")).concat());
    run(&mut job("-print-all-exitcodes", "")).ended(0, &["rank 0", "status: 0"]);
    let pids = run(&mut job("--report-pid -", "echo $PPID"));
    assert!(matches!(pids.lines()[..], [reported, parent] if reported == parent));
    let outcome = run(&mut job("-silent-abort", "init; echo 'cmd=abort exitcode=3' >&$PMI_FD; exec sleep 60"));
    assert_eq!((outcome.status, &*outcome.err), (Some(3), ""));
    run(&mut job("--runtime-options timeout=0:0:1", "exec sleep 60")).ended(124, &["1s"]);
    assert_eq!(run(&mut job("--prefix / -q", "")).err, "");
}

#[test]
fn variables_are_changed_and_withheld() {
    let mut command =
        job("--append-env A[,] b --prepend-env A z --unset-env B* --mca mca_base_env_list C=1;D", "echo $A/$BB/$C");
    assert_eq!(run(command.envs([("A", "a"), ("BB", "b")])).lines(), ["z:a,b//1"]);
    assert_eq!(run(&mut job("-gwdir / -n 1 pwd : -wdir /usr", "pwd")).lines(), ["/", "/usr"]);
    assert_eq!(run(job("-genvnone -x B*", "echo $A/$BB").envs([("A", "a"), ("BB", "b")])).lines(), ["/b"]);
}

#[test]
fn some_ranks_run_under_a_command() {
    let script = r#"printf '#!/bin/sh\nexport W=$1; shift 2; exec "$@"' > xterm; chmod +x xterm
        PATH=$PWD:$PATH $MPIEXEC -n 3 -gtool "env 'T=a b':0,2" --xterm '2!' sh -c 'echo $PMI_RANK$T$W'"#;
    assert_eq!(shell(script).lines(), ["0a b", "1", "2a b-hold"]);
    run(&mut job("-gtool absent:0", "")).ended(127, &["absent"]);
}

#[test]
fn fork_plays_every_host_on_this_one() {
    assert_eq!(run(&mut job("-launcher fork -hosts a:2,b", "echo $MPI_LOCALNRANKS")).lines(), ["1", "2", "2"]);
    run(job("-hosts a,b", "").env("HYDRA_LAUNCHER", "fork")).ended(0, &["all ranks run on this host"]);
    assert_eq!(run(job("-n 2", "").env("HYDRA_LAUNCHER", "fork")).err, "");
}
