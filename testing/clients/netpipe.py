"""NetPIPE's integrity checks, with the library swapped in each of the three ways."""

from functools import partial
from pathlib import Path

from clients import packages
from harness.jobs import Installation
from harness.runner import Test

_CHECKS = 28


def _check_integrity(skein: Installation, limit: int, environment: dict[str, str], folder: Path) -> None:
    root = packages.debian("netpipe-3.7.2", {"netpipe-mpich2": "3.7.2"})
    program = [str(root / "usr/bin/NPmpich2"), "-i", "-u", "65536", "-n", "20", "-o", "np.out"]
    outcome = skein.launch(2, program, folder, limit, environment).succeeded()
    passed = outcome.output.count("Integrity check passed")
    outcome.require(passed == _CHECKS, f"{passed} of {_CHECKS} integrity checks passed")


def tests(skein: Installation, limit: int) -> list[Test]:
    ways = {
        "mpiexec": {},
        "LD_LIBRARY_PATH": {"SKEIN_SWAP": "off", "LD_LIBRARY_PATH": str(skein.library.parent)},
        "LD_PRELOAD": {"SKEIN_SWAP": "off", "LD_PRELOAD": str(skein.library)},
    }
    return [Test(f"netpipe/{name}", partial(_check_integrity, skein, limit, way)) for name, way in ways.items()]
