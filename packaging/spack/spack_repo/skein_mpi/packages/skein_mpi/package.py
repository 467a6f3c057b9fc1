"""Skein MPI for Spack 1.0 and later. `spack repo add` takes the folder that has repo.yaml."""

from pathlib import Path
from types import ModuleType

from spack.package import (
    EnvironmentModifications,
    LibraryList,
    Spec,
    depends_on,
    find_libraries,
    license,
    provides,
    requires,
    variant,
    version,
)
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class SkeinMpi(MakefilePackage):
    """An MPI library that replaces MPICH and Open MPI under unchanged programs."""

    # The checkout that holds this file.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT OR Apache-2.0")
    version("main", branch="main")

    variant("fortran", default=True, description="Build the Fortran bindings")
    variant("libfabric", default=True, description="Run jobs that span hosts")
    variant("hwloc", default=True, description="Know a host's sockets, caches and network cards")
    variant("flavors", default="mpich", values=("mpich", "standard", "openmpi"), multi=True, description="The ABIs")

    provides("mpi@:5.0")
    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("rust@1.95:", type="build")
    # Both are opened when a job needs them, along the run path that linking leaves.
    depends_on("libfabric@1.15:", when="+libfabric")
    depends_on("hwloc@2", when="+hwloc")

    @property
    def build_targets(self) -> list[str]:
        options = [f"FLAVORS={' '.join(sorted({'mpich', *self.spec.variants['flavors'].value}))}"]
        if not self.spec.satisfies("+fortran"):
            return [*options, "FORTRAN=no"]
        # mpifort remembers its compiler, and Spack's wrapper works only inside a build.
        return [*options, "FORTRAN=yes", f"FC={self.spec['fortran'].package.fortran}"]

    @property
    def install_targets(self) -> list[str]:
        return ["install", f"PREFIX={self.prefix}", *self.build_targets]

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("CARGO_HOME", str(Path(self.stage.path, "cargo")))

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.set("MPICC", self.prefix.bin.mpicc)
        env.set("MPICXX", self.prefix.bin.mpicxx)
        if self.spec.satisfies("+fortran"):
            for name in ("MPIFC", "MPIF77", "MPIF90"):
                env.set(name, self.prefix.bin.mpifort)

    def setup_dependent_build_environment(self, env: EnvironmentModifications, dependent_spec: Spec) -> None:
        self.setup_run_environment(env)
        for language in ("cc", "cxx", "fc"):
            if compiler := getattr(dependent_spec.package.module, f"spack_{language}", None):
                env.set(f"SKEIN_{language.upper()}", compiler)

    def setup_dependent_package(self, module: ModuleType, dependent_spec: Spec) -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        if self.spec.satisfies("+fortran"):
            self.spec.mpifc = self.spec.mpif77 = self.prefix.bin.mpifort

    @property
    def libs(self) -> LibraryList:
        return find_libraries("libmpi", root=self.prefix.lib)
