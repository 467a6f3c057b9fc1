"""Debian's parallel HDF5: what it writes on Skein is read back on MPICH and by h5dump, and the reverse."""

import re
from functools import partial
from pathlib import Path

from clients import packages
from harness.jobs import Command, Installation, run
from harness.runner import ROOT, Test

_VERSIONS = {
    **dict.fromkeys(["libhdf5-mpich-dev", "libhdf5-mpich-103-1", "libhdf5-103-1", "hdf5-tools"], "1.10.8+repack1"),
    **dict.fromkeys(["libsz2", "libaec0"], "1.0.6"),
}
_SOURCE = Path(__file__).with_name("hdf5_slabs.c")
_ELEMENTS = 200 * 120


def _write_then_read(skein: Installation, limit: int, on_skein: str, folder: Path) -> None:
    root = packages.debian("hdf5-1.10.8", _VERSIONS)
    libraries = root / packages.LIBRARIES
    with_mpich = {"LD_LIBRARY_PATH": str(libraries)}
    flags = [f"-I{ROOT}/c-tests", f"-I{root}/usr/include/hdf5/mpich", f"-L{libraries}", "-lhdf5_mpich"]
    run(["mpicc.mpich", _SOURCE, *flags, "-o", "slabs"], folder, limit, with_mpich).succeeded()

    for step in ("write", "read"):
        program = ["./slabs", step, "matrix.h5"]
        if step == on_skein:
            skein.launch(4, program, folder, limit, packages.swap(skein, libraries)).succeeded()
        else:
            run(["mpiexec.mpich", "-n", "2", *program], folder, limit, with_mpich).succeeded()

    h5dump: Command = [root / "usr/bin/h5dump", "--dataset=/matrix", "--noindex", "--output=values", "matrix.h5"]
    dump = run(h5dump, folder, limit, with_mpich).succeeded()
    values = [int(value) for value in re.findall(r"-?\d+", (folder / "values").read_text())]
    dump.require(values == list(range(_ELEMENTS)), "h5dump shows other values than were written")


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test(f"hdf5/{step}", partial(_write_then_read, skein, limit, step)) for step in ("write", "read")]
