"""A C++ program that is built with Debian's Open MPI 4.1, and keeps its `libmpi_cxx.so.40`."""

from functools import partial
from pathlib import Path

from clients import packages
from harness.jobs import Command, Installation, run
from harness.runner import ROOT, Test

_VERSIONS = {"libopenmpi-dev": "4.1.4", "libopenmpi3": "4.1.4"}
# What `libopen-pal.so.40` needs, which the C++ library loads.
_SUPPORT = {"libevent-core-2.1-7": "2.1.12", "libevent-pthreads-2.1-7": "2.1.12", "libhwloc15": "2.9.0"}


def _use_bindings(skein: Installation, limit: int, folder: Path) -> None:
    libraries = packages.debian("openmpi-4.1.4", _VERSIONS | _SUPPORT) / packages.LIBRARIES
    source = ROOT / "c-tests/companions/bindings.cpp"
    linked: Command = [libraries / "libmpi_cxx.so.40", libraries / "libmpi.so.40", "-Wl,--allow-shlib-undefined"]
    run(["c++", "-w", f"-I{libraries}/openmpi/include", source, *linked, "-o", "bindings"], folder, limit).succeeded()
    skein.launch(2, ["./bindings"], folder, limit, packages.search_path(libraries)).succeeded()


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test("openmpi_cxx/bindings", partial(_use_bindings, skein, limit))]
