"""The tests of ARMCI-MPI, the one-sided layer under Global Arrays and NWChem. It is built from source, with `mpicc`."""

import re
from functools import partial
from pathlib import Path

from clients import packages
from harness.jobs import Command, Installation, run
from harness.runner import Test

_NAME = "armci-mpi-0.4"
_ARCHIVE = "a/armci-mpi/armci-mpi_0.4.orig.tar.gz"
_SHA256 = "bcc3bb189b23bf653dcc69bc469eb86eae5ebc5ad94ab5f83e52ddbdbbebf1b1"
_COMPILE_SECONDS = 300

# What its `configure` finds. Its tests rely on `assert`, so NDEBUG stays undefined.
_FOUND = "ERRNO_H EXECINFO_H INTTYPES_H STDINT_H STRING_H UNISTD_H PRAGMA_WEAK"
_FLAGS = ["-O1", "-w", *(f"-DHAVE_{name}=1" for name in _FOUND.split())]

# What its `make check` expects to pass, but for `ctree/`, which makes no MPI call.
_THROUGH_ARMCI = """
    tests/contrib/armci-test tests/contrib/armci-perf tests/contrib/lu/lu-block tests/contrib/lu/lu-b-bc
    tests/contrib/non-blocking/simple tests/contrib/transp1D/transp1D-c tests/ARMCI_AccS_latency
    tests/ARMCI_PutS_latency tests/test_accs tests/test_accs_dla tests/test_group_split tests/test_groups
    tests/test_igop tests/test_malloc_group tests/test_malloc_irreg tests/test_mutex tests/test_mutex_rmw
    tests/test_mutex_trylock tests/test_onesided tests/test_onesided_shared tests/test_onesided_shared_dla
    tests/test_parmci tests/test_puts tests/test_puts_gets tests/test_puts_gets_dla tests/test_putv tests/test_rmw_fadd
"""
_PLAIN_MPI = """
    tests/mpi/test_mpi_accs tests/mpi/test_mpi_dim tests/mpi/test_mpi_indexed_accs tests/mpi/test_mpi_indexed_gets
    tests/mpi/test_mpi_indexed_puts_gets tests/mpi/test_mpi_subarray_accs tests/mpi/test_win_create
    tests/mpi/test_win_model
"""
_BENCHMARKS = """
    benchmarks/contiguous-bench benchmarks/ping-pong benchmarks/ring-flood benchmarks/rmw_perf benchmarks/strided-bench
"""
_SECOND_SOURCES = {"lu-block": "lu_timing.c", "lu-b-bc": "lu_timing.c", "test_parmci": "test_parmci_lib.c"}

# ARMCI's other way to use MPI: windows over its own memory, and datatypes for its vectors and strides.
_CREATED_WINDOWS = {"ARMCI_USE_WIN_ALLOCATE": "0", "ARMCI_IOV_METHOD": "DIRECT", "ARMCI_STRIDED_METHOD": "DIRECT"}


def _program(skein: Installation, name: str) -> Path:
    source = packages.debian_source(_NAME, _ARCHIVE, _SHA256)
    program = Path(name).name

    def compile_in(folder: Path, arguments: Command) -> None:
        run([skein.mpicc, *_FLAGS, f"-I{source}/src", *arguments], folder, _COMPILE_SECONDS).succeeded()

    def build_library(folder: Path) -> None:
        (folder / "armciconf.h").touch()
        # There are two kinds of mutex, and its makefile takes the other.
        compile_in(folder, ["-I.", "-c", *(path for path in source.glob("src/*.c") if path.stem != "mutex_hdl_spin")])
        run(["ar", "rcs", "libarmci.a", *folder.glob("*.o")], folder, _COMPILE_SECONDS).succeeded()

    def build_program(folder: Path) -> None:
        files = [source / f"{name}.c"]
        if program in _SECOND_SOURCES:
            files.append(files[0].with_name(_SECOND_SOURCES[program]))
        compile_in(folder, [f"-I{library}", *files, library / "libarmci.a", "-lm", "-o", program])

    library = packages.built(_NAME, "library", skein, _FLAGS, build_library)
    return packages.built(_NAME, name, skein, _FLAGS, build_program) / program


def _run(skein: Installation, limit: int, name: str, ranks: int, settings: dict[str, str], folder: Path) -> None:
    outcome = skein.launch(ranks, [_program(skein, name)], folder, limit, skein.swap | settings).succeeded()
    # Some exit with 0 whatever they found.
    outcome.require(not re.search(r"fail|error\b", outcome.output, re.IGNORECASE), "it printed a failure")


def tests(skein: Installation, limit: int) -> list[Test]:
    def test(name: str, ranks: int, variant: str, settings: dict[str, str]) -> Test:
        return Test(f"armci/{Path(name).name} {ranks}{variant}", partial(_run, skein, limit, name, ranks, settings))

    return [
        *(test(name, 2, "", {}) for name in (_THROUGH_ARMCI + _PLAIN_MPI + _BENCHMARKS).split()),
        *(test(name, 4, " created", _CREATED_WINDOWS) for name in _THROUGH_ARMCI.split()),
    ]
