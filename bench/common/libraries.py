"""The MPI libraries that are compared, and how to build and start a program on each."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent
PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache/mpi-peers"))
CORES = len(os.sched_getaffinity(0))
CROWD = 4 * CORES
LAUNCH_SECONDS = 120
OWN_ABI = ("mpich", "openmpi", "mvapich")

Command = Sequence[str | Path]


class DistanceLost(Exception):
    """A job gave up, because the two CPUs stayed at another distance than the wanted one."""


@dataclass(frozen=True)
class Library:
    name: str
    prefix: Path
    pinned: list[str] = field(default_factory=list)  # launcher flags with a core per rank
    crowded: list[str] = field(default_factory=list)  # launcher flags with more ranks than cores

    @property
    def abi(self) -> str:
        """Ours, MPICH 4.3 and Intel MPI run the very binary that was built for MPICH 5.0."""
        return self.name if self.name in OWN_ABI else "mpich"

    def launcher(self, ranks: int) -> Command:
        return [self.prefix / "bin/mpiexec", *(self.crowded if ranks > CORES else self.pinned), "-n", str(ranks)]

    def environment(self, *folders: Path) -> dict[str, str]:
        """Programs find this library first, and their other libraries in `folders`."""
        return {
            "UCX_TLS": "self,sm",
            "LD_LIBRARY_PATH": ":".join(map(str, [self.prefix / "lib", *folders])),
            "PATH": f"{self.prefix}/bin:{os.environ['PATH']}",
            **({"I_MPI_ROOT": str(self.prefix)} if self.name == "intel" else {}),
        }


def peer_libraries() -> list[Library]:
    """Each peer gets the settings that its manual advises; ours runs on its defaults."""
    openmpi = ["--allow-run-as-root", "--mca", "pml", "ob1", "--mca", "btl", "self,sm", "--mca", "osc", "^ucx"]
    intel = ["-genv", "I_MPI_FABRICS", "shm"]
    return [
        Library("mpich", PEERS / "mpich", ["-bind-to", "core"], ["-genv", "MPIR_CVAR_DEVICE_COLLECTIVES", "none"]),
        # 5.0 yields the core between polls, which slows its small messages; 4.3 does not.
        Library("mpich4", PEERS / "mpich4", ["-bind-to", "core"]),
        Library(
            "openmpi",
            PEERS / "openmpi",
            [*openmpi, "--bind-to", "core"],
            [*openmpi, "--oversubscribe", "--mca", "mpi_yield_when_idle", "1"],
        ),
        Library(
            "intel",
            PEERS / "impi",
            intel,
            [*intel, "-genv", "I_MPI_THREAD_YIELD", "2", "-genv", "I_MPI_SPIN_COUNT", "1"],
        ),
        Library("mvapich", PEERS / "mvapich", ["-bind-to", "core"]),
    ]


def installation(path: str) -> Library:
    if not Path(path, "lib/libmpi.so.12").exists():
        raise argparse.ArgumentTypeError(f"{path} has no lib/libmpi.so.12")
    return Library("ours", Path(path).resolve())


def processor() -> str:
    """A sentence that names it, for a table's caption."""
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"The machine has {CORES} CPUs ({model[1] if model else os.uname().machine})."


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def argument_parser(description: str | None, turns: int | None = None) -> argparse.ArgumentParser:
    """With the options that all scripts have, and with `turns` those of the ones that take times."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--ours",
        type=installation,
        default=str(ROOT / "build/stage"),
        help="a prefix that holds bin/mpiexec and lib/libmpi.so.12 (default: build/stage)",
    )
    if turns:
        parser.add_argument("--turns", type=positive, default=turns, help=f"runs of each library (default: {turns})")
        parser.add_argument("--publish", action="store_true", help="write the figures into docs/performance.md")
    return parser


def chosen_peers(pattern: str, among: Sequence[str] = ()) -> list[Library]:
    peers = [peer for peer in peer_libraries() if re.search(pattern, peer.name) and (not among or peer.name in among)]
    if not peers:
        sys.exit(f"no peer matches {pattern!r}")
    for peer in peers:
        if not peer.prefix.is_dir():
            sys.exit(f"{peer.prefix} is missing: run {BENCH}/install-peers")
    return peers


def alternating(libraries: list[Library], turn: int) -> Iterator[Library]:
    """Every other turn goes backwards, so that a drift of the machine favours none."""
    return reversed(libraries) if turn % 2 else iter(libraries)


def build(source: Path, folder: Path, libraries: list[Library]) -> None:
    """Makes one program in `folder` for each ABI of the libraries, named after it."""
    for abi in {library.abi for library in libraries}:
        prefix = PEERS / abi
        paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath-link,{prefix}/lib"]
        subprocess.run(["cc", "-O2", "-w", "-pthread", source, *paths, "-lmpi", "-lm", "-o", folder / abi], check=True)


def build_on(library: Library, source: Path, folder: Path) -> Path:
    """Makes a program with the library's own compiler wrapper."""
    subprocess.run([library.prefix / "bin/mpicc", "-O2", source, "-o", folder / source.stem], check=True)
    return folder / source.stem


def attempt(command: Command, environment: dict[str, str], seconds: float, folder: Path | None = None) -> str | None:
    """Returns what a command printed, or None if it took too long. Any failure, a peer's too, ends the script."""
    with subprocess.Popen(
        command,
        env={**os.environ, **environment},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGTERM)
                time.sleep(2)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if "distance_lost" in output:
        raise DistanceLost
    if process.returncode:
        sys.exit(f"{output}exit status {process.returncode}: {' '.join(map(str, command))}")
    return output


def run(command: Command, environment: dict[str, str]) -> str:
    output = attempt(command, environment, LAUNCH_SECONDS)
    if output is None:
        sys.exit(f"no end after {LAUNCH_SECONDS} s: {' '.join(map(str, command))}")
    return output


def figures(output: str) -> dict[str, float]:
    """The lines of a name and a number."""
    return {name: float(value) for name, value in re.findall(r"^(\w+) (-?[\d.]+)$", output, re.MULTILINE)}
