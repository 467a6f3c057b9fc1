"""Debian's HPC Challenge, which is built for Open MPI, with its example input at a smaller size."""

import re
from functools import partial
from pathlib import Path

from clients import packages
from harness.jobs import Installation
from harness.runner import Test

_VERSIONS = {"hpcc": "1.5.0", "libblas3": "3.11.0"}
_MATRIX_ORDER = 320


def _challenge(skein: Installation, limit: int, folder: Path) -> None:
    root = packages.debian("hpcc-1.5.0", _VERSIONS)
    example = (root / "usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (folder / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+(?= +Ns$)", str(_MATRIX_ORDER), example))
    environment = packages.search_path(root / packages.LIBRARIES / "blas")
    outcome = skein.launch(4, [root / "usr/bin/hpcc"], folder, limit, environment).succeeded()
    report = (folder / "hpccoutf.txt").read_text().splitlines()
    outcome.require("Success=1" in report and "CommWorldProcs=4" in report, "the report lacks Success=1 on 4 ranks")


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test("hpcc/example", partial(_challenge, skein, limit))]
