"""Intel's prebuilt MPI benchmarks. They check no data, but must run every benchmark and size to the end."""

import shutil
import zipfile
from functools import partial
from pathlib import Path

from clients import packages
from harness.cache import cached
from harness.jobs import Installation
from harness.runner import Test

_VERSION = "2021.18.1"
_WHEEL_SHA256 = "51ca89c1e64e60d86a7d40a7d6124312ba63aafc03fb6aacc140b3c66371d814"
_PROGRAMS = ["IMB-MPI1", "IMB-RMA", "IMB-NBC"]

# Repetitions only steady the timings, which nobody reads here.
_FEW_REPETITIONS = ["-iter", "5"]


def _unpack(folder: Path) -> None:
    wheel = packages.pypi_archive([f"impi-rt=={_VERSION}"], _WHEEL_SHA256, folder)
    with zipfile.ZipFile(wheel) as archive:
        for program in _PROGRAMS:
            (folder / program).write_bytes(archive.read(f"impi_rt-{_VERSION}.data/data/bin/{program}"))
            (folder / program).chmod(0o755)
    shutil.rmtree(wheel.parent)


def path_of(program: str) -> Path:
    """One of the benchmarks, downloaded when first needed."""
    return cached(f"clients/imb-{_VERSION}", _unpack) / program


def _run_to_end(skein: Installation, limit: int, program: str, folder: Path) -> None:
    path = path_of(program)
    outcome = skein.launch(2, [path, *_FEW_REPETITIONS], folder, limit, skein.swap).succeeded()
    outcome.require("All processes entering MPI_Finalize" in outcome.output, "it did not reach its end")


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test(f"imb/{program}", partial(_run_to_end, skein, limit, program)) for program in _PROGRAMS]
