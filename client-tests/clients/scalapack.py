"""ScaLAPACK's tests of the LU, Cholesky and QR factorisations, on 4 ranks."""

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
    "libscalapack-mpich2.2": "2.2.1",
    "libblas3": "3.11.0",
    "liblapack3": "3.11.0",
}

# Each program's input, and how many of its cases are legal on 4 ranks. The program skips the others.
_PROGRAMS = {"xdlu": ("LU.dat", 240), "xdllt": ("LLT.dat", 432), "xdqr": ("QR.dat", 352)}


def _factorise(skein: Installation, limit: int, program: str, folder: Path) -> None:
    root = packages.debian("scalapack-2.2.1", _VERSIONS)
    libraries = root / packages.LIBRARIES
    data, cases = _PROGRAMS[program]
    shutil.copy(root / "usr/share/scalapack" / data, folder)
    environment = packages.swap(skein, libraries, libraries / "blas", libraries / "lapack")
    outcome = skein.launch(4, [libraries / "scalapack/mpich-tests" / program], folder, limit, environment).succeeded()
    totals = re.findall(r"(\d+) tests completed and (passed|failed) residual checks", outcome.output)
    outcome.require(totals == [(str(cases), "passed"), ("0", "failed")], f"not all {cases} cases passed")


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test(f"scalapack/{program}", partial(_factorise, skein, limit, program)) for program in _PROGRAMS]
