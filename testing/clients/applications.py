"""Debian's GROMACS and OpenFOAM, which are built for Open MPI, with inputs so small that communication matters."""

import shutil
import subprocess
from pathlib import Path

from clients import packages
from harness.cache import cached

_GROMACS = {
    **dict.fromkeys(["gromacs", "gromacs-data", "libgromacs7"], "2022.5"),
    **dict.fromkeys(["libfftw3-single3", "libfftw3-double3"], "3.3.10"),
    **dict.fromkeys(["libblas3", "liblapack3"], "3.11.0"),
    "libmuparser2v5": "2.3.3",
    "libhwloc15": "2.9.0",
}
_OPENFOAM = dict.fromkeys(["openfoam", "libopenfoam", "openfoam-examples"], "1912.200626")
_CAVITY = "usr/share/doc/openfoam-examples/examples/incompressible/icoFoam/cavity/cavity"
_DECOMPOSITION = """FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }
numberOfSubdomains %d; method simple; coeffs { n (2 %d 1); }
"""

_WATER = """#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""
_DYNAMICS = """dt = 0.002
coulombtype = PME
rcoulomb = 0.5
rvdw = 0.5
fourierspacing = 0.16
nstcalcenergy = 10
tcoupl = v-rescale
tc-grps = system
tau-t = 0.1
ref-t = 300
ld-seed = 1
"""


class Application:
    """The unpacked packages."""

    def __init__(self, root: Path, **variables: str) -> None:
        self.root, self.variables = root, variables
        libraries = root / packages.LIBRARIES
        self.folders = [root / "usr/lib", libraries, libraries / "blas", libraries / "lapack"]

    def program(self, name: str) -> Path:
        return self.root / "usr/bin" / name

    def prepare(self, command: list[str], folder: Path, *first: Path) -> None:
        """Runs a serial tool. It finds its libraries in the `first` folders, or else in ours."""
        environment = packages.search_path(*first, *self.folders) | self.variables
        subprocess.run(
            [self.program(command[0]), *command[1:]], cwd=folder, env=environment, check=True, capture_output=True
        )


def gromacs() -> Application:
    root = packages.debian("gromacs-2022.5", _GROMACS)
    return Application(root, GMXLIB=str(root / "usr/share/gromacs/top"), GMX_MAXBACKUP="-1", OMP_NUM_THREADS="1")


def water_box() -> Path:
    """GROMACS's input for a cube of water, 1.9 nm wide."""

    def make(folder: Path) -> None:
        (folder / "topol.top").write_text(_WATER)
        (folder / "grompp.mdp").write_text(_DYNAMICS)
        gromacs().prepare(["gmx", "solvate", "-cs", "spc216", "-box", "1.86206", "-p", "-o", "conf.gro"], folder)
        gromacs().prepare(["gmx", "grompp", "-maxwarn", "2"], folder)

    return cached("clients/gromacs-water", make) / "topol.tpr"


def openfoam() -> Application:
    root = packages.debian("openfoam-1912", _OPENFOAM)
    return Application(root, WM_PROJECT_DIR=str(root / "usr/share/openfoam"))


def cavity(ranks: int, steps: int) -> Path:
    """OpenFOAM's example of a lid-driven cavity, which has 400 cells, divided among the ranks. It writes no results."""

    def make(folder: Path) -> None:
        application = openfoam()
        shutil.copytree(application.root / _CAVITY, folder, dirs_exist_ok=True)
        with (folder / "system/controlDict").open("a") as file:
            file.write(f"endTime {steps * 0.005}; writeInterval {steps + 1}; runTimeModifiable false;\n")
        # Otherwise the solvers soon have nothing left to do.
        solvers = folder / "system/fvSolution"
        solvers.write_text(solvers.read_text().replace("relTol", "minIter 30; relTol", 1))
        (folder / "system/decomposeParDict").write_text(_DECOMPOSITION % (ranks, ranks // 2))
        for tool in "blockMesh", "decomposePar":
            application.prepare([tool], folder, application.root / "usr/lib/dummy")

    return cached(f"clients/openfoam-cavity-{ranks}-{steps}", make)
