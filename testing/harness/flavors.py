"""The three ABIs, and the other libraries whose headers are the reference for each."""

import functools
import subprocess
from dataclasses import dataclass
from pathlib import Path

_INSTALL_PEERS = Path(__file__).resolve().parents[2] / "bench/install-peers"


@functools.cache
def peer(name: str) -> Path:
    """The prefix of another MPI, which is installed when first needed."""
    return Path(subprocess.check_output([_INSTALL_PEERS, name], text=True).strip())


@dataclass(frozen=True)
class Flavor:
    name: str
    soname: str
    mpicc: str
    peer: str
    peer_flags: tuple[str, ...] = ()

    def reference_compiler(self) -> list[str]:
        """Compiles with the other library's header. It is installed from conda-forge when first needed."""
        return ["cc", "-isystem", f"{peer(self.peer)}/include", *self.peer_flags]

    def reference_libraries(self) -> list[str]:
        """Links to the other library with DT_RPATH, so that only mpiexec's swap can replace it."""
        folder = peer(self.peer) / "lib"
        return [f"{folder}/{self.soname}", f"-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{folder}"]


MPICH = Flavor("mpich", "libmpi.so.12", "mpicc", "mpich")
STANDARD = Flavor("standard", "libmpi_abi.so.1", "mpicc_abi", "mpich", ("-DMPI_ABI",))
OPENMPI = Flavor(
    "openmpi",
    "libmpi.so.40",
    "mpicc_openmpi",
    "openmpi",
    (
        "-DOMPI_WANT_MPI_INTERFACE_WARNING=0",
        "-Wno-stringop-overread",
    ),
)
FLAVORS = {flavor.name: flavor for flavor in (MPICH, STANDARD, OPENMPI)}
