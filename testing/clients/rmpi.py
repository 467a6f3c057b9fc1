"""Debian's Rmpi, which is built for Open MPI and opens its library again by several names."""

from functools import partial
from pathlib import Path

from clients import comparison, packages
from harness.jobs import Installation
from harness.runner import Test

_SCRIPT = """
library(Rmpi)
rank <- mpi.comm.rank(0)
size <- mpi.comm.size(0)
x <- (seq(rank, 2999, by = size) + 0.5) / 3000
area <- mpi.allreduce(sum(4 / (1 + x^2)) / 3000, type = 2, comm = 0)
share <- mpi.scatter.Robj(lapply(1:size, function(n) matrix(1:(n * n), n)), comm = 0)
traces <- mpi.allgather.Robj(sum(diag(share)), comm = 0)
if (rank == size - 1) mpi.send.Robj(letters[1:size], 0, 7, comm = 0)
if (rank == 0) cat("result:", size, format(area, digits = 14), traces, mpi.recv.Robj(size - 1, 7, comm = 0), "\\n")
mpi.quit()
"""


def _collectives(skein: Installation, limit: int, folder: Path) -> None:
    root = packages.debian("rmpi-0.6", {"r-cran-rmpi": "0.6-9.2"}, with_dependencies=True)
    home, libraries = root / "usr/lib/R", root / packages.LIBRARIES
    (folder / "script.R").write_text(_SCRIPT)
    # This is what the script `R` does, which names the folders of an installed package.
    variables = {
        "R_HOME": str(home),
        "R_SHARE_DIR": str(root / "usr/share/R/share"),
        "R_LIBS": str(home / "site-library"),
        "EDITOR": "true",
        "R_DEFAULT_PACKAGES": "NULL",
    }
    job = comparison.Job(
        3,
        [home / "bin/exec/R", "--vanilla", "--no-echo", f"--file={folder}/script.R"],
        comparison.printed("^result:.*"),
        (home / "lib", libraries, libraries / "blas", libraries / "lapack"),
        variables,
        tolerance=1e-12,
    )
    job.compare(comparison.debian_openmpi(), skein, limit, folder)


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test("rmpi/collectives", partial(_collectives, skein, limit))]
