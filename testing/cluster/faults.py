"""Jobs that go wrong: each must end or survive, name the host, and leave no process on any host that still runs."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cluster.bed import HOSTS, TESTBED, Bed, test
from cluster.launchers import by_ssh, in_allocation
from harness.jobs import Command, Installation, Outcome
from harness.runner import Test

_LOST = r"skein: lost node2, which ran rank 2 and 1 more: it has not answered for 5s"
_SURVIVED = r"skein: lost node2, which ran rank \d and 1 more: .*goes on without it(?s:.*?rank on node1 is one of 4){4}"


def _ended(outcome: Outcome, status: int, pattern: str) -> None:
    outcome.require(outcome.status == status, f"exit status {outcome.status}, not {status}")
    outcome.require(re.search(pattern, outcome.output), f"no message matches {pattern!r}")


def _break_job(
    prepare: Callable[[Bed], Command], fault: Callable[[Bed], object], status: int, pattern: str, bed: Bed
) -> None:
    """A job that is to end with 0 has fault tolerance."""
    source, tolerance = ("endless", "no") if status else ("survivor", "ulfm")
    program, out = bed.compile(f"testing/cluster/{source}.c"), bed.folder / "out"
    flags = ["-genv", "SKEIN_HOST_TIMEOUT", "5s", "--timeout", str(bed.limit), "-outfile-pattern", str(out)]
    flags += ["--with-ft", tolerance]
    out.touch()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(bed.launch, [*prepare(bed), *flags], 4, program)
        bed.wait_until(lambda: job.done() or len(out.read_text().splitlines()) == 4, "all ranks started")
        if not job.done():
            fault(bed)
        _ended(job.result(), status, pattern)
    ours = {program, bed.skein.mpiexec}
    for host in HOSTS:
        bed.wait_until(partial(lambda host: not ours & bed.programs_on(host), host), f"the job's processes left {host}")


def _cut_link(bed: Bed) -> None:
    bed.run(TESTBED, "link", "node2", "down").succeeded()


def _crash_host(bed: Bed) -> None:
    bed.run(TESTBED, "crash", "node2").succeeded()


def _kill_rank(bed: Bed) -> None:
    (pid,) = re.findall(r"pid 3 (\d+)", (bed.folder / "out").read_text())
    bed.run(TESTBED, "on", "node2", "sh", "-c", 'kill -KILL "$0"', pid).succeeded()


def _kill_agent(bed: Bed) -> None:
    (pid,) = re.findall(r"pid 3 (\d+)", (bed.folder / "out").read_text())
    bed.run(TESTBED, "on", "node2", "sh", "-c", 'kill -KILL "$(cut -d" " -f4 /proc/$0/stat)"', pid).succeeded()


def _rank_0_on_node2(bed: Bed) -> Command:
    return by_ssh(bed, "node2:2,node1:2")


def _unreachable(bed: Bed) -> None:
    _crash_host(bed)
    _ended(bed.run(*by_ssh(bed), "true"), 1, r"cannot start ranks on node2: .* works without a password")


def _no_route_back(bed: Bed) -> None:
    bed.run(TESTBED, "on", "node2", "ip", "route", "add", "prohibit", "10.77.0.3").succeeded()
    _ended(bed.run(*by_ssh(bed), "true"), 1, r"node2 cannot reach mpiexec .*10\.77\.0\.3.* SKEIN_LAUNCHER_ADDRESS")


def tests(skein: Installation, limit: int) -> list[Test]:
    actions: dict[str, Callable[[Bed], None]] = {
        "cut-link": partial(_break_job, by_ssh, _cut_link, 1, _LOST),
        "cut-link-in-allocation": partial(_break_job, in_allocation, _cut_link, 1, _LOST),
        "dead-host": partial(_break_job, by_ssh, _crash_host, 1, _LOST),
        "killed-rank": partial(_break_job, by_ssh, _kill_rank, 137, r"rank 3 on node2 .* SIGKILL (in|after) MPI_\w+"),
        "survive-cut-link": partial(_break_job, by_ssh, _cut_link, 0, _SURVIVED),
        "survive-cut-link-in-allocation": partial(_break_job, in_allocation, _cut_link, 0, _SURVIVED),
        "survive-dead-host-of-rank-0": partial(_break_job, _rank_0_on_node2, _crash_host, 0, _SURVIVED),
        "survive-killed-agent": partial(_break_job, by_ssh, _kill_agent, 0, _SURVIVED),
        "unreachable": _unreachable,
        "no-route-back": _no_route_back,
    }
    return [test(f"faults/{name}", action, skein, limit) for name, action in actions.items()]
