"""ScaLAPACK's tests of the LU, Cholesky and QR factorisations, on 4 ranks, as Debian builds them for each MPI."""

import re
import shutil
from functools import partial
from pathlib import Path

from clients import packages
from harness.jobs import Installation
from harness.runner import Test

_VERSIONS = {
    "scalapack-mpi-test": "2.2.1",
    "scalapack-test-common": "2.2.1",
    "libblas3": "3.11.0",
    "liblapack3": "3.11.0",
}

# Each program's input, and how many of its cases are legal on 4 ranks. The program skips the others.
_PROGRAMS = {"xdlu": ("LU.dat", 240), "xdllt": ("LLT.dat", 432), "xdqr": ("QR.dat", 352)}


def _factorise(skein: Installation, limit: int, program: str, folder: Path) -> None:
    mpi = skein.flavor.name
    root = packages.debian(f"scalapack-{mpi}-2.2.1", {**_VERSIONS, f"libscalapack-{mpi}2.2": "2.2.1"})
    libraries = root / packages.LIBRARIES
    data, cases = _PROGRAMS[program]
    shutil.copy(root / "usr/share/scalapack" / data, folder)
    environment = packages.search_path(libraries, libraries / "blas", libraries / "lapack")
    outcome = skein.launch(4, [libraries / f"scalapack/{mpi}-tests" / program], folder, limit, environment).succeeded()
    totals = re.findall(r"(\d+) tests completed and (passed|failed) residual checks", outcome.output)
    outcome.require(totals == [(str(cases), "passed"), ("0", "failed")], f"not all {cases} cases passed")


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test(f"scalapack/{program}", partial(_factorise, skein, limit, program)) for program in _PROGRAMS]
