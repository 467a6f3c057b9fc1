"""Runs a program on the MPI that it was built for and on Skein, and compares the numbers that it reports."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from clients import packages
from harness.jobs import Command, Installation, Outcome, run

# Open MPI keeps to this host and its shared memory, and lets root run more ranks than there are CPUs.
_OPENMPI_FLAGS = [
    *["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
    *["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "osc", "^ucx", "--mca", "mpi_yield_when_idle", "1"],
]
_NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Vendor:
    """Another MPI: how to start its jobs, and the environment that only they get."""

    launcher: Command
    variables: Mapping[str, str] = field(default_factory=dict)
    folders: tuple[Path, ...] = ()


def debian_openmpi_root() -> Path:
    versions = dict.fromkeys(["openmpi-bin", "libopenmpi-dev"], "4.1.4")
    return packages.debian("openmpi-whole-4.1.4", versions, with_dependencies=True)


def debian_openmpi() -> Vendor:
    root = debian_openmpi_root()
    libraries = root / packages.LIBRARIES
    variables = {"OPAL_PREFIX": str(root / "usr"), "OPAL_PKGLIBDIR": str(libraries / "openmpi/lib/openmpi3")}
    # It wants a remote shell to exist, even on one host.
    return Vendor([root / "usr/bin/orterun", "--mca", "plm", "isolated", *_OPENMPI_FLAGS], variables, (libraries,))


def conda_openmpi(prefix: Path) -> Vendor:
    return Vendor([prefix / "bin/mpiexec", *_OPENMPI_FLAGS])


@dataclass(frozen=True)
class Job:
    """`results` picks the lines with results from the output and the folder of a run."""

    ranks: int
    program: Command
    results: Callable[[str, Path], list[str]]
    folders: tuple[Path, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    # Libraries add up the ranks' parts in different orders.
    tolerance: float = 0.0

    def compare(self, vendor: Vendor, skein: Installation, limit: int, folder: Path) -> None:
        theirs, ours = folder / "theirs", folder / "ours"
        theirs.mkdir()
        ours.mkdir()
        environment = {**self.variables, **vendor.variables, **packages.search_path(*self.folders, *vendor.folders)}
        command = [*vendor.launcher, "-n", str(self.ranks), *self.program]
        expected = self._read(run(command, theirs, limit, environment), theirs)
        # The vendor's library is there to be found, as on a user's machine.
        environment = {**self.variables, **packages.search_path(*self.folders, *vendor.folders)}
        outcome = skein.launch(self.ranks, self.program, ours, limit, environment)
        found = self._read(outcome, ours)
        outcome.require(len(found) == len(expected), f"it has {len(found)} results, and {len(expected)} on its own MPI")
        for line, wanted in zip(found, expected, strict=True):
            outcome.require(self._agree(line, wanted), f"it gives '{line}', and '{wanted}' on its own MPI")

    def _read(self, outcome: Outcome, folder: Path) -> list[str]:
        lines = self.results(outcome.succeeded().output, folder)
        outcome.require(lines, "it reports no result")
        return lines

    def _agree(self, one: str, other: str) -> bool:
        if _NUMBER.sub("", one).split() != _NUMBER.sub("", other).split():
            return False
        first, second = ([float(number) for number in _NUMBER.findall(line)] for line in (one, other))
        return len(first) == len(second) and all(
            math.isclose(a, b, rel_tol=self.tolerance) for a, b in zip(first, second, strict=True)
        )


def printed(pattern: str) -> Callable[[str, Path], list[str]]:
    """Picks what matches in the output."""
    return lambda output, _: re.findall(pattern, output, re.MULTILINE)
