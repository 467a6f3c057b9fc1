//! Jobs in a Slurm allocation. A stand-in for srun runs each agent on this machine.

use std::os::unix::fs::PermissionsExt;

use crate::*;

/// Like srun, it refuses tasks per GPU beside tasks per node, and gives each host the step's access to the network.
const SRUN: &str = r#"#!/bin/bash
[[ -z $SLURM_NTASKS_PER_GPU$SLURM_GPUS && $SLURM_EXTERNAL_LAUNCHER ]] || { echo "srun: fatal" >&2; exit 1; }
[[ $* =~ --nodelist=([^ ]*) ]] && cat > "$0.input"
for host in ${BASH_REMATCH[1]//,/ }; do
    env -u SLINGSHOT_TCS SLURMD_NODENAME=$host SLINGSHOT_VNIS=$$ SLINGSHOT_SVC_IDS=$host "${@: -2}" < "$0.input" &
done
wait"#;

/// A job whose launcher runs on `n1`.
fn allocated(flags: &str, script: &str) -> Command {
    // A file that this process had open for writing could be busy in a child that another test has just forked.
    shell(&format!("printf %s {} > srun", shlex::try_quote(SRUN).unwrap())).lines();
    fs::set_permissions(folder().join("srun"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = job(flags, script);
    command.env("PATH", format!("{}:{}", folder().display(), std::env::var("PATH").unwrap()));
    command.envs([
        ("SLURM_JOB_NODELIST", "n[1-3]"),
        ("SLURMD_NODENAME", "n1"),
        ("SKEIN_LAUNCHER_ADDRESS", "127.0.0.1"),
    ]);
    command
}

#[test]
fn the_agents_step_asks_for_no_gpus_but_ranks_see_the_jobs_variables() {
    let mut command = allocated("", "echo $SLURMD_NODENAME $SLURM_NTASKS_PER_GPU $SLURM_GPUS");
    let outcome = run(command.envs([("SLURM_NTASKS_PER_GPU", "1"), ("SLURM_GPUS", "3")]));
    assert_eq!(outcome.lines(), ["n1 1 3", "n2 1 3", "n3 1 3"]);
}

#[test]
fn with_slingshot_all_hosts_are_in_one_step_and_ranks_get_its_variables() {
    let script = "echo $SLINGSHOT_VNIS $PMI_RANK $SLINGSHOT_SVC_IDS $SLINGSHOT_TCS";
    let of_batch = [("SLINGSHOT_VNIS", "batch"), ("SLINGSHOT_SVC_IDS", "0"), ("SLINGSHOT_TCS", "0x0a")];
    let outcome = run(allocated("", script).envs(of_batch));
    let step = outcome.out.split(' ').next().unwrap();
    assert_eq!(outcome.lines(), ["0 n1", "1 n2", "2 n3"].map(|rest| format!("{step} {rest}")));

    assert_eq!(run(allocated("-n 1", script).envs(of_batch)).lines(), ["batch 0 0 0x0a"]);
    assert!(
        run(allocated("", script).envs(of_batch).env("SKEIN_OWN_AGENT", "off")).lines().contains(&"batch 0 0 0x0a")
    );
    assert_eq!(run(allocated("", "echo $SLINGSHOT_SVC_IDS").env("SKEIN_OWN_AGENT", "on")).lines(), ["n1", "n2", "n3"]);
}
