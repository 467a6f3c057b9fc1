"""Debian's OpenFOAM, which is built for Open MPI: some steps of its lid-driven cavity."""

from functools import partial
from pathlib import Path

from clients import applications, comparison
from harness.jobs import Installation
from harness.runner import Test

_RANKS, _STEPS = 4, 5
# The final residuals are rounding errors.
_RESULTS = r"^Courant Number.*|^nProcs.*|Solving for U., Initial residual = [^,]*"


def _cavity(skein: Installation, limit: int, folder: Path) -> None:
    application = applications.openfoam()
    job = comparison.Job(
        _RANKS,
        [application.program("icoFoam"), "-parallel", "-case", applications.cavity(_RANKS, _STEPS)],
        comparison.printed(_RESULTS),
        tuple(application.folders),
        application.variables,
        tolerance=1e-5,
    )
    job.compare(comparison.debian_openmpi(), skein, limit, folder)


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test("openfoam/cavity", partial(_cavity, skein, limit))]
