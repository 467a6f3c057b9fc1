"""Runs one command under a time limit, and proves which MPI library it used."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.flavors import MPICH, Flavor

Command = Sequence[str | Path]

# How long a launcher gets to end its ranks before it is killed.
GRACE_SECONDS = 5
_POLL_SECONDS = 0.2

# A command that runs each job somewhere else, as that of testing/verbs/guest does.
_THROUGH = [os.environ["TEST_THROUGH"]] if "TEST_THROUGH" in os.environ else []

# Set when the whole run is cut short. A command has a session of its own, so no signal tells it.
interrupted = threading.Event()

# A line of the dynamic loader's LD_DEBUG=bindings log: who asked, and who answered.
_BINDING = re.compile(r"binding file (.+) \[\d+\] to (.+) \[\d+\]: normal symbol `P?MPI_[A-Z]_?[a-z]")
_MPI_LIBRARY = re.compile(r"libmpi(ch|_abi)?\.so")


class Failure(Exception):
    """A test failed. The first line says why, and the rest is the evidence."""


@dataclass(frozen=True)
class Outcome:
    """How a command ended, with its standard output and error in one text."""

    command: Command
    status: int
    output: str

    def require(self, condition: object, reason: str) -> None:
        """Fails the test, showing the command and its output, unless the condition holds."""
        if not condition:
            raise Failure(f"{reason}\n$ {shlex.join(map(str, self.command))}\n{self.output}")

    def succeeded(self) -> "Outcome":
        """Fails the test unless the exit status is 0."""
        self.require(self.status == 0, f"exit status {self.status}")
        return self


def run(command: Command, folder: Path, limit: float, environment: Mapping[str, str] = {}) -> Outcome:
    """Runs a command in a process group of its own, and fails the test if it takes too long."""
    # A file, unlike a pipe, does not make us wait for a stray process that inherited it.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        deadline = time.monotonic() + limit
        while not _ends_within(process, _POLL_SECONDS) and time.monotonic() < deadline and not interrupted.is_set():
            pass
        in_time = process.returncode is not None
        if not in_time:
            _end_group(process)
        output.seek(0)
        outcome = Outcome(command, process.returncode, output.read())
    outcome.require(in_time, f"no end after {limit:.0f} s")
    return outcome


def _ends_within(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    os.killpg(process.pid, signal.SIGTERM)
    _ends_within(process, GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@dataclass(frozen=True)
class Installation:
    """The Skein under test, the flavor that jobs must use, and the settings that every job on it gets."""

    prefix: Path
    settings: Mapping[str, str]
    flavor: Flavor = MPICH

    @property
    def mpicc(self) -> Path:
        return self.prefix / "bin" / self.flavor.mpicc

    @property
    def mpiexec(self) -> Path:
        return self.prefix / "bin/mpiexec"

    @property
    def command(self) -> Path:
        return self.prefix / "bin/skein"

    @property
    def library(self) -> Path:
        return self.prefix / "lib" / self.flavor.soname

    @property
    def is_emulated(self) -> bool:
        """Whether it is built for another processor than this Python is, as under testing/arm/emulate."""
        return self.library.exists() and _processor(self.library) != _processor(Path("/proc/self/exe"))

    @property
    def swap(self) -> dict[str, str]:
        """The environment that puts this library under a program that was linked to another."""
        return {
            "LD_LIBRARY_PATH": ":".join(filter(None, [str(self.library.parent), os.environ.get("LD_LIBRARY_PATH")]))
        }

    def launch(
        self, ranks: int, program: Command, folder: Path, limit: float, environment: Mapping[str, str]
    ) -> Outcome:
        """Runs a job, and fails the test unless this library, and no other, served its MPI calls."""
        command = [*_THROUGH, self.mpiexec, "-n", str(ranks), *program]
        return run_served_by({self.library}, command, folder, limit, {**self.settings, **environment})


def run_served_by(
    libraries: set[Path], command: Command, folder: Path, limit: float, environment: Mapping[str, str]
) -> Outcome:
    """Like `run`, and fails the test unless MPI calls were made, and all went to these libraries."""
    with tempfile.TemporaryDirectory(prefix="skein-loader-") as logs:
        outcome = run(
            command, folder, limit, {**environment, "LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": f"{logs}/process"}
        )
        used = _libraries_that_served(Path(logs))
    names = ", ".join(map(str, used)) or "no library"
    outcome.require(used and used <= {path.resolve() for path in libraries}, f"MPI calls went to {names}")
    return outcome


def _processor(binary: Path) -> bytes:
    """The field e_machine of its ELF header."""
    with binary.open("rb") as file:
        return file.read(20)[18:]


def _libraries_that_served(logs: Path) -> set[Path]:
    bindings = {pair for log in logs.iterdir() for pair in _BINDING.findall(log.read_text(errors="replace"))}
    return {
        Path(provider).resolve()
        for user, provider in bindings
        if user != provider and _MPI_LIBRARY.match(Path(provider).name)
    }
