"""Jobs that work: two ranks on each of two hosts, under every launcher. Every host has a decoy docker0."""

import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from clients import imb
from cluster.bed import SLURM, TESTBED, Bed, test
from harness.jobs import Command, Installation
from harness.runner import ROOT, Test

# Repetitions only steady the timings, and 256 KiB is long enough for every protocol.
_SHORT_IMB = ["-iter", "2", "-npmin", "4", "-msglog", "16:18"]


def _peer(name: str) -> Path:
    return Path(subprocess.check_output([ROOT / "bench/install-peers", name], text=True).strip())


def by_ssh(bed: Bed, hosts: str = "node1:2,node2:2") -> Command:
    return [TESTBED, "run", bed.skein.mpiexec, "-hosts", hosts]


def in_allocation(bed: Bed) -> Command:
    """The launcher runs on node1, beside two of the ranks."""
    bed.start_slurm()
    return [SLURM, "run", "salloc", "--quiet", "-N2", "--ntasks-per-node=2", bed.skein.mpiexec]


def _hydra(_: Bed) -> Command:
    return [TESTBED, "run", _peer("mpich") / "bin/mpiexec", "-hosts", "node1,node2", "-ppn", "2"]


def _prterun(_: Bed) -> Command:
    prefix = _peer("openmpi")
    flags = ["--allow-run-as-root", "--prefix", str(prefix), "--host", "node1:2,node2:2", "--bind-to", "none"]
    passed = [word for name in ["LD_DEBUG*", "SKEIN_*"] for word in ["-x", name]]
    return [TESTBED, "run", prefix / "bin/prterun", *flags, *passed]


def _srun(protocol: str, bed: Bed) -> Command:
    bed.start_slurm()
    return [SLURM, "run", "srun", f"--mpi={protocol}", "-N2", "--ntasks-per-node=2"]


_LAUNCHERS: dict[str, Callable[[Bed], Command]] = {
    "ssh": by_ssh,
    "allocation": in_allocation,
    "hydra": _hydra,
    "prterun": _prterun,
    "srun-pmi2": partial(_srun, "pmi2"),
    "srun-pmix": partial(_srun, "pmix"),
}


def _programs(prepare: Callable[[Bed], Command], bed: Bed) -> None:
    launcher = prepare(bed)
    halo = bed.launch(launcher, 4, "sh", "-c", 'hostname && exec "$0"', bed.compile("examples/halo.c")).succeeded()
    hosts = sorted(line for line in halo.output.splitlines() if line.startswith("node"))
    halo.require(hosts == ["node1", "node1", "node2", "node2"], "the ranks were not two on each host")
    halo.require("on 4 ranks" in halo.output and ": correct" in halo.output, "the answer is not right")
    swap = map("=".join, bed.skein.swap.items())
    benchmarks = bed.launch(launcher, 4, "env", *swap, imb.path_of("IMB-MPI1"), *_SHORT_IMB).succeeded()
    benchmarks.require("#processes = 4" in benchmarks.output, "it did not run as one job")
    benchmarks.require("All processes entering MPI_Finalize" in benchmarks.output, "it did not reach its end")


def _allocation_sets_the_size(bed: Bed) -> None:
    """From the login host, so that one srun starts both agents."""
    bed.start_slurm()
    script = 'echo "$PMI_RANK $(hostname) $SLURMD_NODENAME $SKEIN__ADDRESS $0"'
    salloc = ["env", f"SLURM_CONF={bed.folder}/bed/slurm/slurm.conf", "salloc", "--quiet", "-N2", "-n3", "-c2"]
    outcome = bed.run(TESTBED, "on", "head", *salloc, bed.skein.mpiexec, "sh", "-c", script, "$a *").succeeded()
    expected = [f"{rank} node{host} node{host} 10.77.0.{host} $a *" for rank, host in enumerate([1, 1, 2])]
    lines = sorted(line for line in outcome.output.splitlines() if not line.startswith("srun: "))
    outcome.require(lines == expected, f"the lines are not {expected}")


def _one_step(bed: Bed) -> None:
    """With the variables of `--ntasks-per-gpu`, which srun refuses beside others, and with an agent on the launcher's host."""
    *salloc, mpiexec = in_allocation(bed)
    variables = ["SLURM_NTASKS_PER_GPU=2", "SLURM_GPUS=2", "SKEIN_OWN_AGENT=on"]
    script = 'echo "$PMI_RANK $SKEIN__ADDRESS $(grep -zs ^SLURM_STEP_ID= /proc/$PPID/environ | tr -d "\\0")"'
    outcome = bed.run(*salloc, "env", *variables, mpiexec, "sh", "-c", script).succeeded()
    expected = [f"{rank} 10.77.0.{host} SLURM_STEP_ID=0" for rank, host in enumerate([1, 1, 2, 2])]
    lines = sorted(line for line in outcome.output.splitlines() if not line.startswith("srun: "))
    outcome.require(lines == expected, f"the lines are not {expected}")


def _plain_srun(bed: Bed) -> None:
    outcome = bed.launch(_srun("none", bed), 4, bed.compile("examples/halo.c"))
    outcome.require("skein: " in outcome.output and "--mpi=pmi" in outcome.output, "nothing says how to run it")


def _selftest(prepare: Callable[[Bed], Command], bed: Bed) -> None:
    page = bed.run("env", "SKEIN_SELFTEST_TIMEOUT=2min", *prepare(bed)).succeeded()
    page.require("4 ranks on 2 nodes (node1, node2)" in page.output, "it did not run as one job on both hosts")
    page.require("on eth0 for 2 ranks" in page.output, "it does not name the interface")
    page.require(re.search("network: RDMA +ok on 4 ranks", page.output), "it did not read by RDMA")
    page.require("PASSED: 19 paths ok and 0 unavailable" in page.output, "it did not take every path")


def _selftest_by_ssh(bed: Bed) -> Command:
    return [TESTBED, "run", bed.skein.command, "selftest", "-hosts", "node1,node2", "-ppn", "2"]


def _selftest_in_allocation(bed: Bed) -> Command:
    return [*in_allocation(bed)[:-1], bed.skein.command, "selftest"]


def _selftest_by_srun(protocol: str, bed: Bed) -> Command:
    return [*_srun(protocol, bed), bed.skein.command, "selftest"]


def _selftest_by_plain_srun(bed: Bed) -> None:
    outcome = bed.run(*_selftest_by_srun("none", bed))
    outcome.require(outcome.status != 0 and "--mpi=pmi" in outcome.output, "it does not fail and say how to run it")
    outcome.require("self-test" not in outcome.output, "a task started a job of its own")


def _spawn(bed: Bed) -> None:
    bed.launch(by_ssh(bed, "node1,node2"), 1, bed.compile("testing/cluster/spawn_there.c"), "node2").succeeded()


def _spawn_in_turn(bed: Bed) -> None:
    bed.launch(by_ssh(bed, "node1:1,node2:3"), 2, bed.compile("c-tests/spawn/spawn.c")).succeeded()


def _connect(bed: Bed) -> None:
    (bed.folder / "names").mkdir()
    program = ["env", f"SKEIN_NAME_FOLDER={bed.folder}/names", str(bed.compile("c-tests/spawn/separate.c"))]
    with ThreadPoolExecutor() as pool:
        server = pool.submit(bed.launch, [TESTBED, "on", "node1", bed.skein.mpiexec], 2, *program, "server", "1")
        bed.launch([TESTBED, "on", "node2", bed.skein.mpiexec], 1, *program, "client", "2").succeeded()
        server.result().succeeded()


def _job_over_ipv6(bed: Bed) -> None:
    """Hydra stays on the login host, which keeps its IPv4, and each rank moves to its own host."""
    bed.run(TESTBED, "ipv6").succeeded()
    hydra: Command = [TESTBED, "on", "head", "mpiexec.mpich", "-launcher", "fork", "-hosts", "node1,node2"]
    move = 'SKEIN_NETWORK_REPORT=on exec "$0" on "node$((PMI_RANK + 1))" "$1"'
    halo = bed.launch(hydra, 2, "sh", "-c", move, TESTBED, bed.compile("examples/halo.c")).succeeded()
    halo.require("(fd77::2)" in halo.output and ": correct" in halo.output, "it did not run over IPv6")


def _connect_over_ipv6(bed: Bed) -> None:
    bed.run(TESTBED, "ipv6").succeeded()
    _connect(bed)


def tests(skein: Installation, limit: int) -> list[Test]:
    actions: dict[str, Callable[[Bed], None]] = {
        **{f"programs/{name}": partial(_programs, prepare) for name, prepare in _LAUNCHERS.items()},
        "slurm/size": _allocation_sets_the_size,
        "slurm/one-step": _one_step,
        "slurm/plain-srun": _plain_srun,
        "selftest/ssh": partial(_selftest, _selftest_by_ssh),
        "selftest/allocation": partial(_selftest, _selftest_in_allocation),
        "selftest/srun-pmi2": partial(_selftest, partial(_selftest_by_srun, "pmi2")),
        "selftest/srun-pmix": partial(_selftest, partial(_selftest_by_srun, "pmix")),
        "selftest/plain-srun": _selftest_by_plain_srun,
        "dynamic/spawn": _spawn,
        "dynamic/spawn-in-turn": _spawn_in_turn,
        "dynamic/connect": _connect,
        "ipv6/job": _job_over_ipv6,
        "ipv6/connect": _connect_over_ipv6,
    }
    return [test(name, action, skein, limit) for name, action in actions.items()]
