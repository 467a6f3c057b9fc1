"""Debian's GROMACS, which is built for Open MPI: some steps of water, with a rank apart for the long-range forces."""

import re
from functools import partial
from pathlib import Path

from clients import applications, comparison
from harness.jobs import Installation
from harness.runner import Test

_FLAGS = "-nsteps 20 -ntomp 1 -npme 1 -dlb no -pin off -notunepme -reprod -noconfout"


def _energies(_: str, folder: Path) -> list[str]:
    """The lines of numbers in the log's tables of energies."""
    return re.findall(r"(?m)^(?: +-?\d\.\d{5}e[-+]\d\d){2,}$", (folder / "md.log").read_text())


def _water(skein: Installation, limit: int, folder: Path) -> None:
    application = applications.gromacs()
    program: list[str | Path] = [application.program("gmx_mpi"), "mdrun", "-s", applications.water_box()]
    # It computes in single precision.
    job = comparison.Job(
        3, program + [*_FLAGS.split()], _energies, tuple(application.folders), application.variables, tolerance=1e-4
    )
    job.compare(comparison.debian_openmpi(), skein, limit, folder)


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test("gromacs/water", partial(_water, skein, limit))]
