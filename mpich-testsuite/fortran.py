"""Compiles the programs of the suite's Fortran folders, as `programs.py` does those in C."""

import hashlib
import re
import shutil
from pathlib import Path

from programs import Builder

from harness.cache import cached
from harness.jobs import Command, run

HERE = Path(__file__).resolve().parent

_SECONDS = 300
_FLAGS = ["-O0", "-w", "-fcray-pointer"]
_SUPPORT = {"f77": "mtest_f77.f", "f90": "mtest_f90.f90", "f08": "mtest_f08.f90"}
# The suite makes its I/O programs from these, and those of f90/io from those of f77/io.
_TEMPLATES = ["ioharness.defn", "ioharness.tlt"]


class FortranBuilder:
    """Builds with the `mpifort` beside a C builder's `mpicc`. The programs are kept while its modules stay the same."""

    def __init__(self, sources: Path, c_builder: Builder) -> None:
        self._sources = sources
        self._mpicc = c_builder.mpicc
        self._mpifort = self._mpicc.with_name(self._mpicc.name.replace("mpicc", "mpifort"))
        include = self._mpicc.parent.parent / "include"
        inputs = [*sorted(include.glob("mpi*.mod")), *sorted(include.glob("mpi*.h")), Path(__file__)]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
        self._entry = f"{sources.parent.name}/{self._mpifort.name}-{digest[:12]}"

    def program(self, name: str) -> Path:
        """The executable for a name such as `f77/rma/wingetf`."""
        if not self._mpifort.exists():
            raise SystemExit(f"{self._mpifort} does not exist: run `make FORTRAN=yes`")
        tree = cached(f"{self._entry}/tree", self._configure)
        return cached(f"{self._entry}/{name}", lambda folder: self._build(tree, name, folder)) / Path(name).name

    def _configure(self, tree: Path) -> None:
        """Copies the folders, and adds the files that `configure` and `make` would write."""

        def do(command: Command, folder: Path) -> None:
            run(command, folder, _SECONDS).succeeded()

        for language in _SUPPORT:
            shutil.copytree(self._sources / language, tree / language)
        for template in tree.glob("f77/*/*.h.in"):
            template.with_suffix("").write_text(re.sub(r"@F77_MPI_\w+@", "integer*8", template.read_text()))
        (tree / "include").mkdir()
        configuration = (HERE / "mpitestconf.h").read_text() + "#define F77_NAME_LOWER_USCORE 1\n"
        (tree / "include/mpitestconf.h").write_text(configuration)

        do(["make", "-f", "Makefile.ap", "srcdir=.", *_TEMPLATES], tree / "f90/io")
        maint = self._sources / "maint"
        for language, support in _SUPPORT.items():
            do(["perl", "-x", self._testmerge(tree), f"-defn={maint}/common.defn", *_TEMPLATES], tree / language / "io")
            do([self._mpifort, *_FLAGS, "-c", self._sources / "util" / support, "-o", "mtest.o"], tree / language)
        in_c = [self._sources / f"util/{name}.c" for name in ("mtest", "mtest_common", "mtest_single")]
        do([self._mpicc, *self._c_flags(tree), "-c", *in_c], tree)

    def _testmerge(self, tree: Path) -> Path:
        script = tree / "testmerge"
        script.write_text((self._sources / "maint/testmerge.in").read_text().replace("@PERL@", "perl"))
        return script

    def _c_flags(self, tree: Path) -> list[str]:
        includes = [tree / "include", self._sources / "include", self._sources / "dtpools/include"]
        return ["-O0", "-w", *(f"-I{path}" for path in includes)]

    def _build(self, tree: Path, name: str, folder: Path) -> None:
        directory, program, language = (tree / name).parent, Path(name).name, name.split("/")[0]
        listed = re.search(
            rf"^{re.escape(program)}_SOURCES\s*=(.*)", (directory / "Makefile.am").read_text(), re.MULTILINE
        )
        files = listed[1].split() if listed else [program + Path(_SUPPORT[language]).suffix]
        # A few C files of f08/ are copied there from f90/.
        paths = [
            path if (path := directory / file).exists() else tree / "f90" / directory.name / file for file in files
        ]
        in_c = [path for path in paths if path.suffix == ".c"]
        in_fortran = [path for path in paths if path.suffix != ".c"]
        if in_c:
            run([self._mpicc, *self._c_flags(tree), "-c", *in_c], folder, _SECONDS).succeeded()
        support = [tree / language / "mtest.o"] if in_fortran else tree.glob("*.o")
        includes = [f"-I{path}" for path in (directory, tree / "f77/attr", tree / language)]
        objects = [*folder.glob("*.o"), *support]
        run([self._mpifort, *_FLAGS, *includes, *in_fortran, *objects, "-o", program], folder, _SECONDS).succeeded()
