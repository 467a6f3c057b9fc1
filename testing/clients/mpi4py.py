"""The tests from mpi4py's source archive, on its unchanged wheel, or on a build of that source for the standard ABI."""

import hashlib
import re
import sys
from functools import partial
from pathlib import Path

from clients import packages
from harness.cache import cached
from harness.flavors import MPICH, OPENMPI, STANDARD
from harness.jobs import Command, Installation
from harness.runner import Test

_VERSION = "4.1.2"
_SOURCE_SHA256 = "56860286dc45f20e8821e93cb06669e30462348bf866f685553fa4b712d58d02"
_NUMPY_VERSION = "2.2.6"
_TESTS = 2127

# For each number of ranks, the most tests that a rank skips on MPICH 5.0.2. Its conditions are alike for 2 and 3.
_SKIPPED_ON_MPICH = {1: 160, 2: 75, 3: 75}
# The same for Open MPI 5.0.11, which reports MPI 3.1. mpi4py skips one test on it from 3 ranks on.
_SKIPPED_ON_OPENMPI = {1: 176, 2: 90, 3: 91}

# Without this option mpi4py leaves out what it knows to fail on the library for which it takes us.
_NO_VENDOR_SKIPS = "--no-skip-mpi"
_JOBS: list[tuple[int, list[str]]] = [(3, []), (2, []), (2, [_NO_VENDOR_SKIPS]), (1, [])]


def _install(folder: Path) -> None:
    requirement = f"mpi4py=={_VERSION}"
    source = packages.pypi_archive(["--no-binary=mpi4py", requirement], _SOURCE_SHA256, folder)
    packages.obtain(["tar", "-xf", source, "--strip-components=1", f"mpi4py-{_VERSION}/test"], folder)
    packages.obtain([sys.executable, "-m", "venv", "venv"], folder)
    packages.obtain(["venv/bin/pip", "install", "--only-binary=:all:", requirement, f"numpy=={_NUMPY_VERSION}"], folder)


def _build(skein: Installation, root: Path) -> Path:
    """The folder of an mpi4py that was built with our `mpicc_abi`. It is kept while the headers stay the same."""

    def build(folder: Path) -> None:
        (source,) = (root / "download").iterdir()
        pip: Command = [root / "venv/bin/pip", "install", "--no-cache-dir", "--no-deps", "--target", folder, source]
        packages.obtain(["env", f"MPICC={skein.mpicc}", "CFLAGS=-O0 -g0", *pip], folder)

    headers = b"".join(path.read_bytes() for path in sorted(skein.prefix.glob("include/mpi_*.h")))
    return cached(f"clients/mpi4py-{_VERSION}-standard-{hashlib.sha256(headers).hexdigest()[:12]}", build)


def _environment(skein: Installation, root: Path) -> dict[str, str]:
    if skein.flavor == MPICH:
        return skein.swap
    if skein.flavor == STANDARD:
        return {"PYTHONPATH": str(_build(skein, root))}
    return {"MPI4PY_MPIABI": "openmpi"}


def _raise_exception(skein: Installation, limit: int, call: str, nodes: int, folder: Path) -> None:
    """An uncaught exception on one rank must end the job, although numpy has a pool of idle threads."""
    root = cached(f"clients/mpi4py-{_VERSION}", _install)
    # The script's own folder must stay off the path, or this file would be taken for mpi4py.
    program: Command = [root / "venv/bin/python", "-P", Path(__file__).with_name("mpi4py_exception.py"), call]
    environment = {**_environment(skein, root), "SKEIN_PRETEND_NODES": str(nodes), "OPENBLAS_NUM_THREADS": "2"}
    outcome = skein.launch(3, program, folder, limit, environment)
    outcome.require(outcome.status == 1, f"exit status {outcome.status}")
    for text in ("nobody catches this", "deadlock: every rank waits", f"in MPI_{call}", "in MPI_Finalize"):
        outcome.require(text in outcome.output, f"the output lacks {text!r}")


def _profile(skein: Installation, limit: int, folder: Path) -> None:
    """A long call is listed under the script's line."""
    root = cached(f"clients/mpi4py-{_VERSION}", _install)
    lines = ["import time", "from mpi4py import MPI", "time.sleep(MPI.COMM_WORLD.rank)", "MPI.COMM_WORLD.Barrier()"]
    (folder / "late.py").write_text("\n".join(lines))
    environment = {**_environment(skein, root), "SKEIN_PROFILE": "on"}
    outcome = skein.launch(2, [root / "venv/bin/python", "late.py"], folder, limit, environment).succeeded()
    outcome.require(
        bool(re.search(r"MPI_Barrier .* 1  late\.py:4 ", outcome.output)), "the late rank's line is missing"
    )


def _run_suite(skein: Installation, limit: int, ranks: int, options: list[str], folder: Path) -> None:
    root = cached(f"clients/mpi4py-{_VERSION}", _install)
    program = [str(root / "venv/bin/python"), str(root / "test/main.py"), "--quiet", "--no-builddir", *options]
    outcome = skein.launch(ranks, program, folder, limit, _environment(skein, root)).succeeded()
    ran = re.findall(r"^Ran (\d+) tests", outcome.output, re.MULTILINE)
    outcome.require(ran == [str(_TESTS)] * ranks, f"not every rank ran {_TESTS} tests")
    skipped = max(map(int, re.findall(r"^OK \(skipped=(\d+)\)", outcome.output, re.MULTILINE)), default=0)
    allowed = (_SKIPPED_ON_OPENMPI if skein.flavor == OPENMPI else _SKIPPED_ON_MPICH)[ranks]
    outcome.require(skipped <= allowed, f"{skipped} tests were skipped, but only {allowed} may be")


def _run_ulfm(skein: Installation, limit: int, nodes: int, folder: Path) -> None:
    """With fault tolerance on. Only the wheel's module for Open MPI calls `MPIX_Comm_revoke`."""
    root = cached(f"clients/mpi4py-{_VERSION}", _install)
    program: Command = [root / "venv/bin/python", root / "test/test_ulfm.py"]
    environment = {**_environment(skein, root), "SKEIN_PRETEND_NODES": str(nodes), "SKEIN_FAULT_TOLERANCE": "on"}
    outcome = skein.launch(3, program, folder, limit, environment).succeeded()
    verdict = r"^OK$" if skein.flavor == OPENMPI else r"^OK\b"
    outcome.require(len(re.findall(verdict, outcome.output, re.MULTILINE)) == 3, "not every rank passed every test")


def tests(skein: Installation, limit: int) -> list[Test]:
    return (
        [
            Test(" ".join(["mpi4py/main.py", str(ranks), *options]), partial(_run_suite, skein, limit, ranks, options))
            for ranks, options in _JOBS
        ]
        + [
            Test(f"mpi4py/exception {call} {nodes}", partial(_raise_exception, skein, limit, call, nodes))
            for call in ("Recv", "Barrier", "Allreduce", "Bcast")
            for nodes in (1, 2)
        ]
        + [Test(f"mpi4py/test_ulfm.py {nodes}", partial(_run_ulfm, skein, limit, nodes)) for nodes in (1, 2)]
        + [Test("mpi4py/profile", partial(_profile, skein, limit))]
    )
