"""Fortran programs of ours that are built with another MPI's headers and modules, and keep its Fortran library."""

from functools import partial
from pathlib import Path

from clients import comparison, packages
from harness.flavors import MPICH, peer
from harness.jobs import Command, Installation, run
from harness.runner import ROOT, Test

_SOURCES = ROOT / "c-tests/fortran"


def _compare(
    source: str,
    compiler: Command,
    flags: Command,
    vendor: comparison.Vendor,
    skein: Installation,
    limit: int,
    folder: Path,
) -> None:
    sources = [_SOURCES / "check.f90", _SOURCES / source]
    run([*compiler, "-w", *sources, *flags, "-o", "program"], folder, limit).succeeded()
    comparison.Job(2, [folder / "program"], comparison.printed("^result:.*")).compare(vendor, skein, limit, folder)


def _openmpi_4(skein: Installation, limit: int, folder: Path) -> None:
    libraries = comparison.debian_openmpi_root() / packages.LIBRARIES
    linked = [libraries / f"libmpi{part}.so.40" for part in ("_usempif08", "_mpifh", "")]
    flags: Command = [f"-I{libraries}/fortran/gfortran-mod-15/openmpi", *linked, "-Wl,--allow-shlib-undefined"]
    _compare("modern.f90", ["gfortran"], flags, comparison.debian_openmpi(), skein, limit, folder)


def _openmpi_5(skein: Installation, limit: int, folder: Path) -> None:
    prefix = peer("openmpi")
    compiler: Command = ["env", "OMPI_FC=gfortran", prefix / "bin/mpifort"]
    _compare("modern.f90", compiler, [], comparison.conda_openmpi(prefix), skein, limit, folder)


def _intel(source: str, skein: Installation, limit: int, folder: Path) -> None:
    prefix = peer("impi")
    variables = {"I_MPI_ROOT": str(prefix), "I_MPI_FABRICS": "shm"}
    vendor = comparison.Vendor([prefix / "bin/mpiexec.hydra"], variables, (prefix / "lib",))
    compiler: Command = ["env", f"I_MPI_ROOT={prefix}", prefix / "bin/mpif90"]
    # The wheel's wrapper looks for its modules in the wrong folder.
    _compare(source, compiler, [f"-I{prefix}/include/mpi/gfortran/12.4.0"], vendor, skein, limit, folder)


def tests(skein: Installation, limit: int) -> list[Test]:
    if skein.flavor == MPICH:
        return [
            Test(f"fortran/intel-{name}", partial(_intel, f"{name}.f90", skein, limit))
            for name in ("classic", "special")
        ]
    return [
        Test("fortran/openmpi-4.1", partial(_openmpi_4, skein, limit)),
        Test("fortran/openmpi-5.0", partial(_openmpi_5, skein, limit)),
    ]
