"""Debian's DOLFINx, on PETSc, MUMPS, PT-Scotch, HDF5 and mpi4py, all built for Open MPI: Poisson's equation."""

from functools import partial
from pathlib import Path

from clients import comparison, packages
from harness.jobs import Installation
from harness.runner import Test

_SCRIPT = """
import ufl
from dolfinx import fem, io, mesh
from mpi4py import MPI

world, quick = MPI.COMM_WORLD, {"cffi_extra_compile_args": ["-O0"]}
square = mesh.create_unit_square(world, 12, 12)
with io.XDMFFile(world, "square.xdmf", "w") as file:
    file.write_mesh(square)
with io.XDMFFile(world, "square.xdmf", "r") as file:
    square = file.read_mesh()

space = fem.FunctionSpace(square, ("Lagrange", 1))
u, v, x = ufl.TrialFunction(space), ufl.TestFunction(space), ufl.SpatialCoordinate(square)
solution = fem.petsc.LinearProblem(
    (ufl.dot(ufl.grad(u), ufl.grad(v)) + u * v) * ufl.dx,
    x[0] * x[1] * v * ufl.dx,
    petsc_options={"ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "mumps"},
    jit_params=quick,
).solve()
results = [world.size, space.dofmap.index_map.size_global, solution.vector.norm(), solution.vector.max()[1]]
if world.rank == 0:
    print("result:", *results)
"""


def _poisson(skein: Installation, limit: int, folder: Path) -> None:
    root = packages.debian("dolfinx-0.5.2", {"python3-dolfinx-real": "1:0.5.2"}, with_dependencies=True)
    libraries = root / packages.LIBRARIES
    modules = "lib/python3/dist-packages"
    (petsc,) = root.glob("usr/lib/petscdir/petsc3.18/*-real")
    (folder / "poisson.py").write_text(_SCRIPT)
    variables = {
        "PYTHONPATH": f"{petsc / modules}:{root / 'usr' / modules}",
        "PETSC_DIR": str(petsc),
        # The forms are compiled once, for both runs.
        "XDG_CACHE_HOME": str(folder),
        "CPATH": str(root / "usr/include"),
    }
    job = comparison.Job(
        3,
        ["/usr/bin/python3", folder / "poisson.py"],
        comparison.printed("^result:.*"),
        (libraries, libraries / "blas", libraries / "lapack"),
        variables,
        tolerance=1e-10,
    )
    job.compare(comparison.debian_openmpi(), skein, limit, folder)


def tests(skein: Installation, limit: int) -> list[Test]:
    return [Test("dolfinx/poisson", partial(_poisson, skein, limit))]
