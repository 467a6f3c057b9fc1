//! The settings of `mpiexec`.

use std::time::Duration;

use crate::declare::{choice, settings};
use crate::kind::{Integer, Optional};

choice! {
    /// How the launcher places ranks on CPUs.
    Binding {
        /// Divide the free CPUs evenly among the ranks; bind nothing if there are too few.
        Auto = "auto",
        /// Leave every rank all the inherited CPUs.
        None = "none",
        /// One hardware thread for each rank.
        Thread = "hwthread",
        /// One core for each rank.
        Core = "core",
        /// One level 1 cache for each rank.
        L1 = "l1cache",
        /// One level 2 cache for each rank.
        L2 = "l2cache",
        /// One level 3 cache for each rank.
        L3 = "l3cache",
        /// One NUMA node for each rank.
        Numa = "numa",
        /// One socket for each rank.
        Socket = "socket",
    }
}

choice! {
    /// What starts the agents on other hosts.
    Starter {
        /// `srun` for the hosts of a Slurm allocation, and ssh for any other.
        Auto = "auto",
        Ssh = "ssh",
        Srun = "srun",
        /// Every host is played by this machine.
        Fork = "fork",
    }
}

settings! {
    /// The launcher.
    Launcher {
        /// What each rank is bound to, unless `-bind-to` says. `auto` divides the CPUs evenly among the ranks.
        bind: Binding = "auto";
        /// The slots of a host that a host file names without any, and of this machine if no host is named: a number, or `cores`, `hwthreads`, `numas` or `sockets`. Unless set it is 1, with a note where that matters.
        slots: Optional<String> = "";
        /// How long ranks may go on after `mpiexec` has passed them SIGTERM, SIGINT, SIGHUP or SIGQUIT, or has sent them
        /// SIGTERM after a failure, before they are killed.
        grace: Duration = "10s";
        /// Whether programs that were linked against another MPI library get this one. See [the ABIs](../mpi/abis.md).
        swap: bool = "on";
        /// Whether the swap also sets `LD_BIND_NOW`. Unless set, it does on hosts whose glibc is older than 2.35.
        swap_binds_now: Optional<bool> = "";
        /// End a job that has run this long, unless `--timeout` says.
        timeout: Optional<Duration> = "";
        /// What starts ranks on other hosts. `auto` takes `srun` for the hosts of a Slurm allocation, and otherwise ssh.
        starter: Starter = "auto";
        /// Whether `srun` starts an agent on the launcher's own host too, so that a job that spans hosts is one step. Unless set, it does on hosts with Slingshot.
        own_agent: Optional<bool> = "";
        /// The command that is given a host and a command line to run there. Quotes work as in a shell; nothing expands.
        ssh: String = "ssh -x -T -o BatchMode=yes -o ControlPersist=no";
        /// How long another host may take to join the job. 0 means no limit.
        start_timeout: Duration = "60s";
        /// How long a host may be silent before it counts as lost, on both sides of the break. 0 means no limit.
        host_timeout: Duration = "30s";
        /// Whether the job [goes on when a rank dies](../mpi/fault-tolerance.md) or a host is lost, as with `--with-ft ulfm`.
        fault_tolerance: bool = "off", shared;
        /// How long after a member's death a collective or an epoch that is under way may still wait for the living, before it fails. The dead rank may have done its part.
        death_grace: Duration = "100ms";
        /// The IP address at which other hosts reach `mpiexec`. By default they try each that it has.
        launcher_address: Optional<String> = "";
        /// The first of 100 TCP ports among which `mpiexec` takes a free one for other hosts. 0 means any port.
        launcher_port: Integer<0, 65535> = "0";
    }
}
