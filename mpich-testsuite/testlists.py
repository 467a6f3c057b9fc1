"""Obtains the suite, and reads the lines of its test lists that apply to any MPI library."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from programs import recipe

from harness.cache import cached

HERE = Path(__file__).resolve().parent

BASE_RELEASE = "4.0.2"

# By release. Pinned, so that no folder or line can drop out unnoticed.
LINES_PER_FOLDER = {
    "4.0.2": {
        "attr": 24, "coll": 200, "comm": 45, "datatype": 67, "errhan": 8, "errors": 72, "ft": 22, "group": 5,
        "info": 12, "init": 13, "io": 29, "mpi_t": 8, "part": 59, "pt2pt": 130, "rma": 379, "spawn": 30, "threads": 72,
        "topo": 18,
    },
    "4.2.1": {
        "attr": 25, "coll": 205, "comm": 45, "datatype": 69, "errhan": 9, "errors": 78, "ft": 22, "group": 5,
        "info": 12, "init": 8, "io": 33, "mpi_t": 8, "part": 59, "pt2pt": 132, "rma": 381, "session": 7, "spawn": 30,
        "threads": 72, "topo": 18,
    },
}  # fmt: skip
FORTRAN_LINES_PER_FOLDER = {"f77": 104, "f90": 120, "f08": 135}

# What the suite's `configure` writes into `testlist.in` by default. Any other name becomes a comment.
_SUBSTITUTIONS = {
    "iodir": "io", "partdir": "part", "rmadir": "rma", "spawndir": "spawn", "comm_overlap": "", "namepub_tests": "",
    "ALLOCMEMF": "allocmemf 1", "ALLOCMEMFC": "allocmemf90 1", "F77SPAWNARGTEST": "", "F03SPAWNARGTEST": "",
}  # fmt: skip
_DTPOOLS_TYPES = "MPI_INT,MPI_INT:4+MPI_DOUBLE:8"
_DEFAULT_LIMIT = 180

# Lines that need MPICH's own launcher flags or settings, or that MPICH itself fails. Those of `ft` all run.
_FOR_MPICH_ALONE = re.compile(r"\s(mpiexecarg=|env=MPIR_CVAR|xfail=)")


@dataclass(frozen=True)
class Line:
    """One job of the suite."""

    program: str  # with its folder, as in `errors/rma/winerr`
    ranks: int
    arguments: list[str]
    limit: int
    gigabytes: float
    must_fail: bool
    survives_deaths: bool

    @property
    def name(self) -> str:
        return " ".join([self.program, str(self.ranks), *self.arguments])


def sources(release: str) -> Path:
    """The suite's folder, with the lists of datatype tests that its own script generates."""

    def obtain(folder: Path) -> None:
        print(f"obtaining the test suite of MPICH {release}", flush=True)
        if subprocess.run([HERE / "obtain", release, folder], check=False).returncode:
            raise SystemExit(1)
        generate = ["maint/gentests_dtp.sh", f"--with-dtpools-datatypes={_DTPOOLS_TYPES}"]
        subprocess.run(generate, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    return cached(f"suite-{release}/source", obtain)


def read(root: Path, pinned: dict[str, int]) -> list[Line]:
    """All lines of these folders."""
    lines = [line for folder in pinned for line in _read_folder(root, folder)]
    found = dict(Counter(line.program.split("/")[0] for line in lines))
    if found != pinned:
        raise SystemExit(f"the suite in {root} has {found} lines, not {pinned}")
    return lines


def changed_since_base(root: Path, lines: list[Line]) -> list[Line]:
    """The lines that do something which no line of the base release does."""
    base = sources(BASE_RELEASE)
    known = {_essence(base, line) for line in read(base, LINES_PER_FOLDER[BASE_RELEASE])}
    return [line for line in lines if _essence(root, line) not in known]


def _essence(root: Path, line: Line) -> tuple[str | int, ...]:
    """What a line does: not its program's name, comments or layout, nor its seed, which only numbers the lines."""
    made = recipe(root, line.program)
    code = re.sub(r"/\*.*?\*/|\s", "", "".join(path.read_text() for path in made.files), flags=re.DOTALL)
    return (code, *made.macros, line.ranks, *(word for word in line.arguments if not word.startswith("-seed=")))


def _read_folder(root: Path, folder: str) -> Iterator[Line]:
    lists = [root / folder / name for name in ("testlist", "testlist.in", "testlist.dtp")]
    text = "\n".join(path.read_text() for path in lists if path.exists())
    text = re.sub(r"@(\w+)@", lambda name: _SUBSTITUTIONS.get(name[1], "#"), text)
    for entry in re.sub(r"#.*", "", text).splitlines():
        words = entry.split()
        if not words or (_FOR_MPICH_ALONE.search(entry) and folder != "ft"):
            continue
        path = f"{folder}/{words[0]}"
        if (root / path).is_dir():
            yield from _read_folder(root, path)
            continue
        pairs = [word.partition("=")[::2] for word in words[2:]]
        options = dict(pairs)
        yield Line(
            program=path,
            ranks=int(words[1]),
            arguments=[value for key, value in pairs if key == "arg"],
            limit=int(options.get("timeLimit", _DEFAULT_LIMIT)),
            gigabytes=float(options.get("mem", 0)),
            must_fail="resultTest" in options and (folder != "ft" or options["resultTest"] != "TestStatusNoErrors"),
            survives_deaths=options.get("mpiexecarg") == "-disable-auto-cleanup",
        )
