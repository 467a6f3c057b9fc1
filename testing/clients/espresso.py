"""conda-forge's Quantum ESPRESSO, which is built for Open MPI: the ground state of silicon."""

from functools import partial
from pathlib import Path

from clients import comparison, packages
from harness.jobs import Installation
from harness.runner import Test

_INPUT = """&control pseudo_dir = '{pseudopotentials}', tstress = .true. /
&system ibrav = 2, celldm(1) = 10.2, nat = 2, ntyp = 1, ecutwfc = 12 /
&electrons conv_thr = 1d-10 /
ATOMIC_SPECIES
Si 28.086 Si.pz-vbc.UPF
ATOMIC_POSITIONS alat
Si 0 0 0
Si 0.25 0.25 0.25
K_POINTS automatic
2 2 2 1 1 1
"""
_RESULTS = r"^!.*total energy.*|^.*highest occupied level.*|P=.*|running on +\d+ processors"


def _silicon(skein: Installation, limit: int, folder: Path) -> None:
    prefix = packages.conda("espresso-7.5", ["qe=7.5", "openmpi=5.0.11"])
    data = packages.debian("espresso-data-6.7", {"quantum-espresso-data": "6.7"})
    (folder / "silicon.in").write_text(_INPUT.format(pseudopotentials=data / "usr/share/espresso/pseudo"))
    # Two pools of k-points, each with its plane waves divided between two ranks.
    program: list[str | Path] = [prefix / "bin/pw.x", "-npool", "2", "-input", folder / "silicon.in"]
    job = comparison.Job(4, program, comparison.printed(_RESULTS), variables={"OMP_NUM_THREADS": "1"}, tolerance=1e-8)
    job.compare(comparison.conda_openmpi(prefix), skein, limit, folder)


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test("espresso/silicon", partial(_silicon, skein, limit))]
