//! Jobs on several hosts. A stand-in for ssh runs each agent on this machine, and they all talk over loopback.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;

use crate::*;

/// Like ssh, it joins the words for a shell, passes no environment, and starts elsewhere. Ranks see the host's name in
/// `SLURMD_NODENAME`, which agents do not take from the launcher.
const SSH: &str = r#"sh -c 'case $0 in
    down) echo "ssh: connect to host down: No route to host" >&2; exit 255 ;;
    mute) echo waiting >&2; exec sleep 600 ;;
    late) echo $PPID >&2; until [ -e "$GO" ]; do sleep 0.02; done ;;
    esac; cd /; exec env -i PATH=$PATH SLURMD_NODENAME=$0 sh -c "exec $*"'"#;

const CLUSTER: [(&str, &str); 2] = [("SKEIN_SSH", SSH), ("SKEIN_LAUNCHER_ADDRESS", "127.0.0.1")];

pub fn spread(flags: &str, script: &str) -> Command {
    let mut command = job(flags, &format!("host=${{SLURMD_NODENAME-here}}; {script}"));
    command.envs(CLUSTER);
    command
}

pub fn cluster_shell(script: &str) -> Outcome {
    let exports = CLUSTER.map(|(name, value)| format!("export {name}={}; ", shlex::try_quote(value).unwrap()));
    shell(&(exports.concat() + script))
}

#[test]
fn ranks_know_their_place_among_the_hosts() {
    let script = "init; greeting=$reply; pmi get key=PMI_process_mapping; mapping=${reply##*=}; pmi finalize
        [[ $greeting == *skein_pid=$PPID\\ *skein_hosts=3* ]] || echo $greeting
        echo $PMI_RANK/$PMI_SIZE $host $MPI_LOCALRANKID/$MPI_LOCALNRANKS $SKEIN__ADDRESS $mapping";
    let places = ["0/5 a 0/2", "1/5 a 1/2", "2/5 here 0/2", "3/5 here 1/2", "4/5 b 0/1"];
    assert_eq!(
        run(&mut spread("-hosts a,localhost,b -ppn 2 -n 5", script)).lines(),
        places.map(|place| format!("{place} 127.0.0.1 (vector,(0,2,2),(2,1,1))"))
    );
}

#[test]
fn a_good_job_waits_for_its_output_on_other_hosts_and_kills_nothing() {
    let outcome = run(&mut spread("-hosts a", "(sleep 3; echo late) & sleep 60 &> /dev/null & echo $!"));
    let [daemon, "late"] = outcome.lines()[..] else { panic!("{outcome:?}") };
    all_stay(&[daemon]);

    let mut running = Running::start(&mut spread("-hosts a", "echo $$; sleep 600 & echo $!"));
    let pids = running.lines(2);
    eventually(|| pids.iter().any(|pid| state(pid).is_none()));
    running.signal(Signal::SIGTERM);
    assert_ne!(running.finish().status, None);
    all_end(&pids);
}

#[test]
fn allocations_give_the_hosts_and_the_size() {
    let file = folder().join("nodes");
    fs::write(&file, "n1\nn1\nn2\n").unwrap();
    let slurm = [("SLURM_JOB_NODELIST", "n[1-2]"), ("SLURM_TASKS_PER_NODE", "2,1"), ("SKEIN_STARTER", "ssh")];
    for variables in [&slurm[..], &[("PBS_NODEFILE", file.to_str().unwrap())], &[("LSB_MCPU_HOSTS", "n1 2 n2 1")]] {
        let outcome = run(spread("", "echo $PMI_RANK $host").envs(variables.iter().copied()));
        assert_eq!(outcome.lines(), ["0 n1", "1 n1", "2 n2"]);
    }
}

#[test]
fn a_job_that_fits_on_this_host_starts_no_agent_and_opens_no_port() {
    let script =
        "echo $host $SKEIN__ADDRESS; ls -l /proc/$PPID/fd | grep -oP 'socket:.\\K\\d+' | grep -wf - /proc/net/tcp*; :";
    assert_eq!(run(&mut spread("-hosts localhost:2,down -n 2", script)).lines(), ["here"; 2]);
}

#[test]
fn arguments_variables_and_the_folder_arrive_as_typed() {
    let text = OsStr::from_bytes(b"$(touch x) `id` * ~ 'a  b' \"\\\n; \xff");
    let folder = folder().join("a b$'");
    fs::create_dir_all(&folder).unwrap();
    let mut command = spread("-hosts a", r#"printf '%s|' "$0" "$1" "$A" "$(pwd -P)""#);
    let output = command.args([text, "".as_ref()]).env("A", text).current_dir(&folder).output().unwrap();
    let folder = folder.canonicalize().unwrap();
    assert_eq!(output.stdout, [text.as_bytes(), b"", text.as_bytes(), folder.as_os_str().as_bytes(), b""].join(&b'|'));
    let limited = run(spread("-hosts a -genvnone", "echo $A/$SKEIN_CMA").envs([("A", "1"), ("SKEIN_CMA", "off")]));
    assert_eq!(limited.lines(), ["/off"]);
    let moved = r#"rm -rf 'b $(in)'; mkdir 'b $(in)'; ln $MPIEXEC 'b $(in)'; 'b $(in)/mpiexec' -host a echo x"#;
    assert_eq!(cluster_shell(moved).lines(), ["x"]);
}

#[test]
fn keys_barriers_and_names_are_shared() {
    let script =
        "init; pmi put key=k$PMI_RANK value=$host; pmi publish_name service=s$PMI_RANK port=$host; pmi barrier_in
        next=$(((PMI_RANK + 1) % 3)); pmi get key=k$next; key=${reply##*=}; pmi lookup_name service=s$next
        echo $host $key ${reply##*=}; pmi finalize";
    assert_eq!(run(&mut spread("-hosts a,b,localhost", script)).lines(), ["a b b", "b here here", "here a a"]);
}

#[test]
fn an_agent_remembers_a_value_until_the_next_barrier() {
    let script = r#"init; get() { pmi get kvsname=ours key=k; seen+=" ${reply##*=}"; }; get; pmi barrier_in
        put() { [[ $host == a ]] || pmi put key=k value=$1; }; put first; pmi barrier_in; get
        if [[ $host == a ]]; then
            pmi publish_name service=read$PMI_RANK port=yes; name=changed
        else
            for name in read0 read1; do until pmi lookup_name service=$name; [[ $reply == *yes ]]; do :; done; done
            put second; pmi publish_name service=changed port=yes
        fi
        until pmi lookup_name service=$name; [[ $reply == *yes ]]; do :; done
        get; pmi barrier_in; get; echo $host$seen; pmi finalize"#;
    let (far, near) = ("a not_found first first second", "here not_found first second second");
    assert_eq!(run(&mut spread("-hosts a:2,localhost -n 3", script)).lines(), [far, far, near]);
}

#[test]
fn ranks_spawn_onto_other_hosts_and_survive_a_refusal() {
    let script = r#"init; child='pmi() { echo cmd=$* >&$PMI_FD; read -r <&$PMI_FD; }; '
        child+='pmi init; echo child $SLURMD_NODENAME; pmi barrier_in; pmi finalize'
        for hint in b down c; do
            printf '%s\n' mcmd=spawn nprocs=2 execname=bash totspawns=1 spawnssofar=1 argcnt=2 arg1=-c \
                "arg2=$child" \
                info_num=1 info_key_0=host info_val_0=$hint endcmd >&$PMI_FD
            read -r _ status _ <&$PMI_FD; echo $hint $status
        done; pmi finalize"#;
    let outcome = run(&mut spread("-hosts localhost,b,down -n 1", script));
    assert!(outcome.err.contains("No route to host"), "{outcome:?}");
    let outcome = Outcome { err: String::new(), ..outcome };
    assert_eq!(outcome.lines(), ["b rc=0", "c rc=1", "child b", "child b", "down rc=1"]);
}

#[test]
fn input_and_output_pass_unchanged() {
    let script = "head -c 3000000 /dev/urandom > in; $MPIEXEC -hosts a,b cat < in | cmp - in && echo same";
    assert_eq!(cluster_shell(script).lines(), ["same"]);
    assert_eq!(cluster_shell("yes | $MPIEXEC -hosts a,b -s 1 -prepend-pattern %h: head -1").lines(), ["b:y"]);
    assert_eq!(cluster_shell("$MPIEXEC -hosts a,b yes | head -1; echo ${PIPESTATUS[0]}").lines(), ["141", "y"]);
    let outcome = run(&mut spread("-hosts a,b,localhost", r"head -c 1000000 /dev/zero | tr '\0' $PMI_RANK; echo"));
    assert!(outcome.lines() == ["0", "1", "2"].map(|rank| rank.repeat(1_000_000)));
}

#[test]
fn each_host_binds_its_own_ranks() {
    assert_eq!(run(&mut spread("-hosts a,b -bind-to hwthread", "env -i nproc")).lines(), ["1"; 2]);
}

#[test]
fn a_failure_names_its_host_after_the_last_words() {
    let failing = |script: &str| {
        run(&mut spread(
            "-hosts a,b",
            &format!("init; pmi barrier_in; [ $host = b ] || exec sleep 600; printf oh >&2; {script}"),
        ))
    };
    for (script, status, what) in [("kill -KILL $$", 137, "SIGKILL"), ("pmi abort exitcode=9", 9, "code 9")] {
        let outcome = failing(script);
        outcome.ended(status, &["rank 1 on b ", what]);
        assert!(outcome.err.starts_with("oh\nskein: "), "{outcome:?}");
    }
    cluster_shell("$MPIEXEC -hosts a:2,b:2 no-such-program").ended(127, &["no-such-program", "on "]);
}

#[test]
fn a_host_that_cannot_be_reached_starts_no_rank_and_gets_advice() {
    let outcome = run(&mut spread("-hosts localhost,a,down", "echo started"));
    outcome.ended(1, &["on down", "status: 255", "--version` works without a password", "SKEIN_SSH"]);
    assert!(outcome.out.is_empty() && outcome.err.contains("No route to host\nskein: "), "{outcome:?}");
    run(spread("-hosts mute", "").env("SKEIN_START_TIMEOUT", "0.1")).ended(1, &["on mute", "SKEIN_START_TIMEOUT"]);
    run(spread("-hosts a", "").env("SKEIN_SSH", "no-such-ssh")).ended(1, &["no-such-ssh", "SKEIN_SSH"]);
    shell("$MPIEXEC --agent < /dev/null").ended(2, &["no invitation"]);
}

#[test]
fn the_time_limit_ends_ranks_on_other_hosts_and_the_wait_for_one() {
    run(&mut spread("-hosts a,b --timeout 0.5", "sleep 600")).ended(124, &["time limit"]);
    run(&mut spread("-hosts mute --timeout 0.1", "")).ended(124, &["time limit"]);
}

#[test]
fn an_interrupt_ends_the_wait_for_a_host() {
    let mut running = Running::start(&mut spread("-hosts mute", ""));
    running.child.stderr.as_mut().unwrap().read_exact(&mut [0; "waiting\n".len()]).unwrap();
    running.signal(Signal::SIGTERM);
    let outcome = running.finish();
    assert_eq!((outcome.status, &*outcome.err), (Some(143), ""));
}

/// A job whose only agent calls once the file `go` exists, and the port on which its launcher waits.
fn waiting_for_its_agent(go: &Path, first_port: u16) -> (Running, u16) {
    let _ = fs::remove_file(go);
    let mut command = spread("-hosts late", "echo $host");
    let mut running = Running::start(command.env("GO", go).env("SKEIN_LAUNCHER_PORT", first_port.to_string()));
    let mut pid = String::new();
    BufReader::new(running.child.stderr.as_mut().unwrap()).read_line(&mut pid).unwrap();
    let sockets = format!("ls -l /proc/{}/fd | grep -oP 'socket:.\\K\\d+'", pid.trim());
    let port = shell(&format!("{sockets} | grep -wf - /proc/net/tcp | grep -oP '^ *\\d+: 0100007F:\\K\\w+'")).out;
    (running, u16::from_str_radix(port.trim(), 16).unwrap())
}

#[test]
fn the_launcher_takes_a_free_port_from_the_given_range() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let (go, taken) = (folder().join("go-on"), holder.local_addr().unwrap().port());
    let (running, port) = waiting_for_its_agent(&go, taken);
    fs::write(&go, "").unwrap();
    assert_eq!(running.finish().lines(), ["late"]);
    assert!(port > taken && port - taken < 100, "{port} after {taken}");
}

#[test]
fn strangers_at_the_port_are_dropped_and_harm_nothing() {
    let go = folder().join("go");
    let (running, port) = waiting_for_its_agent(&go, 0);
    let connect = || TcpStream::connect(("127.0.0.1", port)).unwrap();
    let silent = Vec::from_iter((0..100).map(|_| connect()));
    let greeting = format!("Skein MPI {}\n{}", env!("CARGO_PKG_VERSION"), "x".repeat(68));
    for rubbish in ["GET / HTTP/1.0\r\n\r\n", &greeting] {
        let mut stranger = connect();
        stranger.write_all(rubbish.as_bytes()).unwrap();
        // It ends, by a reset or otherwise, while the launcher still waits for its agent.
        let _ = stranger.read_to_end(&mut Vec::new());
    }
    fs::write(&go, "").unwrap();
    assert_eq!(running.finish().lines(), ["late"]);
    drop(silent);
}

#[test]
fn signals_reach_other_hosts_and_leave_time_for_a_checkpoint() {
    let script = "trap 'echo usr1' USR1; trap 'sleep 0.$((PMI_RANK * 7)); echo saved; exit 0' TERM
        echo $$; while :; do read -r -t 0.05 <&$PMI_FD; done";
    let mut running = Running::start(&mut spread("-hosts a,b", script));
    let mut pids = running.lines(2);
    pids.push(running.child.id().to_string());
    running.signal(Signal::SIGTSTP);
    eventually(|| pids.iter().all(|pid| state(pid) == Some('T')));
    running.signal(Signal::SIGCONT);
    for (signal, word) in [(Signal::SIGUSR1, "usr1"), (Signal::SIGTERM, "saved")] {
        running.signal(signal);
        assert_eq!(running.lines(2), [word; 2]);
    }
    assert!(running.finish().lines().is_empty());
}

/// A job on `a` and `b` whose ranks each have a daemon. Gives the pid of `b`'s agent, and those of all the others.
fn endless(host_timeout: &str) -> (Running, Pid, Vec<String>) {
    let script = r#"setsid sh -c "echo $host $PPID $$ \$\$; exec sleep 600" & wait"#;
    let mut running = Running::start(spread("-hosts a,b", script).env("SKEIN_HOST_TIMEOUT", host_timeout));
    let mut pids = Vec::from_iter(running.lines(2).iter().flat_map(|line| line.split(' ').skip(1)).map(String::from));
    let agent = Pid::from_raw(pids[3].parse().unwrap());
    pids.push(running.child.id().to_string());
    (running, agent, pids)
}

#[test]
fn a_host_that_dies_or_falls_silent_ends_the_job() {
    for (signal, timeout, status, parts) in [
        (Signal::SIGKILL, "0", 1, ["lost b, which ran rank 1", "connection"]),
        (Signal::SIGSTOP, "3s", 1, ["lost b, which ran rank 1", "3s (SKEIN_HOST_TIMEOUT)"]),
        (Signal::SIGTERM, "0", 143, ["agent on b", "SIGTERM"]),
    ] {
        let (running, agent, pids) = endless(timeout);
        kill(agent, signal).unwrap();
        running.finish().ended(status, &parts);
        all_end(&pids);
    }
}

#[test]
fn agents_end_their_ranks_when_the_launcher_dies_or_falls_silent() {
    for (signal, timeout) in [(Signal::SIGKILL, "0"), (Signal::SIGSTOP, "3s")] {
        let (running, _, pids) = endless(timeout);
        running.signal(signal);
        all_end(&pids[..6]);
        running.signal(Signal::SIGCONT);
        assert_ne!(running.finish().status, Some(0));
    }
}

#[test]
fn a_job_that_is_stopped_or_unread_outlasts_the_host_timeout() {
    let script = "echo ready; head -c 3000000 /dev/zero";
    let start = || Running::start(spread("-hosts a", script).env("SKEIN_HOST_TIMEOUT", "3s"));
    let mut jobs = [start(), start()];
    jobs.iter_mut().for_each(|job| drop(job.lines(1)));
    jobs[0].signal(Signal::SIGTSTP);
    std::thread::sleep(Duration::from_secs(4));
    jobs[0].signal(Signal::SIGCONT);
    jobs.into_iter().for_each(|job| assert_eq!(job.finish().lines()[0].len(), 3_000_000));
}
