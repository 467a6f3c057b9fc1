//! The variables by which scripts and operators tell other launchers where and how ranks start.

use std::os::unix::fs::PermissionsExt;

use crate::*;

/// Stands in for ssh. Ranks see its last option and the host's name in `SLURMD_NODENAME`.
const SSH: &str = r#"#!/bin/bash
    exec env -i PATH="$PATH" SLURMD_NODENAME="${*: -4:2}" sh -c "exec ${*: -2}""#;

/// A job in the test's folder, where `ssh` is the stand-in and `hosts` has these lines.
fn with(hosts: &str, flags: &str, variables: &[(&str, &str)]) -> Command {
    fs::write(folder().join("hosts"), hosts).unwrap();
    for name in ["ssh", "my ssh"] {
        // A copy that another thread's child still had open for writing could not be run.
        let (source, file) = (folder().join("source"), folder().join(name));
        fs::write(&source, SSH).unwrap();
        fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
        assert!(Command::new("cp").args([source, file]).status().unwrap().success());
    }
    let mut command = job(flags, r#"echo "$PMI_RANK ${SLURMD_NODENAME-here}""#);
    command.env("PATH", format!("{}:{}", folder().display(), std::env::var("PATH").unwrap()));
    command.env("SKEIN_LAUNCHER_ADDRESS", "127.0.0.1").env_remove("SKEIN_SLOTS");
    command.current_dir(folder()).envs(variables.iter().copied());
    command
}

#[test]
fn kubeflows_operator_reaches_its_workers() {
    let arguments = "-o ConnectionAttempts=10";
    let open_mpi = [
        ("OMPI_MCA_orte_keep_fqdn_hostnames", "true"),
        ("OMPI_MCA_orte_default_hostfile", "hosts"),
        ("OMPI_MCA_plm_rsh_args", arguments),
        ("OMPI_MCA_orte_set_default_slots", "2"),
    ];
    let intel = [
        ("I_MPI_HYDRA_HOST_FILE", "hosts"),
        ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", arguments),
        ("I_MPI_PERHOST", "2"),
    ];
    let mpich = [("HYDRA_HOST_FILE", "hosts"), ("HYDRA_LAUNCH_EXTRA_ARGS", arguments)];
    for (slots, variables) in [(" slots=2", &open_mpi[..]), ("", &open_mpi), ("", &intel), (":2", &mpich)] {
        let outcome = run(&mut with(&format!("w-0.job.svc{slots}\nw-1.job.svc{slots}\n"), "", variables));
        let expected = [0, 1, 2, 3].map(|rank| format!("{rank} ConnectionAttempts=10 w-{}.job.svc", rank / 2));
        assert_eq!(outcome.lines(), expected);
    }
}

#[test]
fn the_ssh_command_and_its_arguments_stay_text() {
    let text = ("PRTE_MCA_plm_ssh_args", " -o '$(touch made); `id` *'\r");
    for command in [("OMPI_MCA_plm_rsh_agent", "absent : './my ssh' -q"), ("HYDRA_LAUNCHER_EXEC", "./my ssh\r")] {
        let mut command = with("", "-host a", &[command, text]);
        fs::remove_file(folder().join("ssh")).unwrap();
        assert_eq!(run(&mut command).lines(), ["0 $(touch made); `id` * a"]);
    }
    assert_eq!(run(&mut with("", "-host a -enable-x", &[])).lines(), ["0 -X a"]);
}

#[test]
fn a_flag_goes_before_our_setting_and_that_before_a_variable() {
    let missing = ("HYDRA_HOST_FILE", "missing");
    run(&mut with("", "", &[missing])).ended(2, &["HYDRA_HOST_FILE cannot read missing"]);
    assert_eq!(run(&mut with("", "-host localhost", &[missing])).lines(), ["0 here"]);
    assert_eq!(run(&mut with("localhost:2", "--prtemca prte_default_hostfile hosts", &[missing])).lines().len(), 2);
    assert_eq!(run(&mut with("", "-n 1", &[("HYDRA_HOST_FILE", " ")])).lines(), ["0 here"]);
    let own = [("SKEIN_SSH", "ssh ours"), ("OMPI_MCA_plm_rsh_agent", "false")];
    assert_eq!(run(&mut with("", "-host a", &own)).lines(), ["0 ours a"]);
    let mut command = with("", "-host a --tune tuning --mca plm_rsh_args later", &[("OMPI_MCA_plm_rsh_args", "no")]);
    fs::write(folder().join("tuning"), "# mine\r\nplm_rsh_args = earlier\r\n--mca rmaps_base_n_pernode 2\r\n").unwrap();
    assert_eq!(run(&mut command).lines(), ["0 later a", "1 later a"]);
}

#[test]
fn what_slurm_sets_for_srun_never_reaches_ssh() {
    let slurm = [
        ("SLURM_JOB_NODELIST", "a"),
        ("HYDRA_BOOTSTRAP", "slurm"),
        ("HYDRA_LAUNCHER_EXTRA_ARGS", "--external-launcher"),
        ("OMPI_MCA_plm_slurm_args", "--external-launcher"),
        ("OMPI_MCA_orte_default_hostfile", "missing"),
        ("I_MPI_PERHOST", "3"),
    ];
    assert_eq!(run(&mut with("", "--mca plm rsh", &slurm)).lines(), ["0 ControlPersist=no a"]);
    assert_eq!(run(&mut with("", "-host b -n 1", &slurm)).lines(), ["0 ControlPersist=no b"]);
}

#[test]
fn the_users_arguments_reach_srun_beside_slurms_own() {
    let slurm = [("SLURM_JOB_NODELIST", "a"), ("OMPI_MCA_plm_slurm_args", "--external-launcher")];
    for (name, arguments) in
        [("PRTE_MCA_plm_slurm_args", "--network=x"), ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "-c 4")]
    {
        let mut command = with("", "", &slurm);
        shell(r"printf '#!/bin/sh\necho $*; exit 1' > srun; chmod +x srun");
        let outcome = run(command.env("HYDRA_LAUNCHER_EXTRA_ARGS", "--external-launcher").env(name, arguments));
        assert!(outcome.err.starts_with(&format!("{arguments} --nodes=1")), "{outcome:?}");
    }
}

#[test]
fn a_named_program_goes_before_rsh() {
    let program = ("I_MPI_HYDRA_BOOTSTRAP_EXEC", "./my ssh");
    assert_eq!(run(&mut with("", "-bootstrap rsh -host a -bootstrap-exec-args -q", &[program])).lines(), ["0 -q a"]);
}

#[test]
fn a_range_of_ports_has_an_end() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let range = format!("{0}:{0}", taken.local_addr().unwrap().port());
    run(&mut with("", "-host a", &[("MPIEXEC_PORT_RANGE", &range)])).ended(1, &["cannot open a port"]);
}

#[test]
fn what_open_mpi_leaves_unsaid_stops_no_job() {
    assert_eq!(run(&mut with("# none\n", "-n 1", &[("OMPI_MCA_orte_default_hostfile", "hosts")])).lines(), ["0 here"]);
    assert_eq!(run(&mut with("localhost", "--nooversubscribe --hostfile hosts -n 2", &[])).lines().len(), 2);
}

#[test]
fn a_ranks_own_job_stays_on_its_host() {
    fs::write(folder().join("hosts"), "localhost:2").unwrap();
    assert_eq!(shell("HYDRA_HOST_FILE=hosts $MPIEXEC $MPIEXEC printenv PMI_SIZE").lines(), ["1"; 2]);
}

#[test]
fn a_host_without_slots_gets_one_and_a_note_or_what_the_setting_says() {
    let machine = ("HWLOC_SYNTHETIC", "pack:2 numa:1 core:3 pu:2");
    for (flags, slots, ranks) in [
        ("", "cores", 6),
        ("--use-hwthread-cpus", "Cores", 12),
        ("--hostfile hosts", "sockets", 2),
        ("--hostfile hosts", "3", 3),
        ("-f hosts", "3", 1),
    ] {
        assert_eq!(run(&mut with("localhost", flags, &[machine, ("SKEIN_SLOTS", slots)])).lines().len(), ranks);
    }
    run(&mut with("", "", &[("SKEIN_SLOTS", "many")])).ended(2, &["SKEIN_SLOTS is \"many\"", "cores"]);
    for flags in ["-n 1", "-ppn 1", "-n 4 --hostfile hosts", "-f hosts"] {
        assert_eq!(run(&mut with("localhost", flags, &[])).err, "");
    }
    assert_eq!(run(&mut with("localhost\nlocalhost", "--hostfile hosts", &[])).lines().len(), 2);
    if shell("env -i nproc").out != "1\n" {
        run(&mut with("", "", &[])).ended(0, &["starting 1 rank", "SKEIN_SLOTS=cores"]);
        run(&mut with("a\nb", "--hostfile hosts", &[])).ended(0, &["a is named without slots", "2 ranks start"]);
        run(&mut with("a\nb", "--hostfile hosts -n 3", &[])).ended(0, &["ranks go round the hosts"]);
    }
}

#[test]
fn the_universe_has_the_size_of_the_slots() {
    let size = |flags: &str| {
        let script = "init; pmi get_universe_size; [[ $PMI_RANK = 0 && $reply =~ size=(-?[0-9]+) ]] &&
            echo ${BASH_REMATCH[1]}; pmi finalize";
        run(job(flags, script).env_remove("SKEIN_SLOTS")).lines().concat()
    };
    assert_eq!(size("-host localhost:4,a:3 -n 1"), "7");
    assert_eq!(size("-host localhost,a -ppn 3 -n 1"), "6");
    assert_eq!(size("-host localhost:2 -n 3"), "3");
    assert_eq!(size("-host localhost:4 -usize infinite"), "-1");
    let cpus = std::thread::available_parallelism().unwrap().get();
    assert_eq!(size("-n 1"), if cpus > 1 { cpus.to_string() } else { "-1".into() });
    assert_eq!(size(&format!("-n {cpus}")), "-1");
}
