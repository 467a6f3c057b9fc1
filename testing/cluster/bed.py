"""A test bed that lives as long as one test."""

import contextlib
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.jobs import Command, Failure, Installation, Outcome, interrupted, run
from harness.runner import ROOT, Test

TESTBED = ROOT / "testing/cluster/testbed"
SLURM = ROOT / "testing/cluster/slurm"
HOSTS = ["node1", "node2"]

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class _Launched(Installation):
    """An installation whose jobs another command starts."""

    launcher: Path = Path()

    @property
    def mpiexec(self) -> Path:
        return self.launcher


@dataclass(frozen=True)
class Bed:
    skein: Installation
    folder: Path
    limit: int
    environment: Mapping[str, str]

    def run(self, *command: str | Path) -> Outcome:
        return run(command, self.folder, self.limit, {**self.skein.settings, **self.environment})

    def start_slurm(self) -> None:
        self.run(SLURM, "up").succeeded()

    def compile(self, source: str) -> Path:
        """Builds a program of this repository."""
        program = self.folder / Path(source).stem
        self.run(self.skein.mpicc, "-O1", f"-I{ROOT}/c-tests", ROOT / source, "-lm", "-o", program).succeeded()
        return program

    def launch(self, launcher: Command, ranks: int, *program: str | Path) -> Outcome:
        """Runs `launcher -n ranks program`, and fails the test unless Skein served the job."""
        with tempfile.NamedTemporaryFile("w", dir=self.folder, prefix="launcher-", delete=False) as script:
            script.write(f'#!/bin/sh\nexec {shlex.join(map(str, launcher))} "$@"\n')
        skein, path = self.skein, Path(script.name)
        path.chmod(0o755)
        launched = _Launched(skein.prefix, skein.settings, skein.flavor, launcher=path)
        return launched.launch(ranks, program, self.folder, self.limit, self.environment)

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + self.limit
        while not condition():
            if time.monotonic() > deadline or interrupted.wait(_POLL_SECONDS):
                raise Failure(f"it never happened that {what}")

    def programs_on(self, host: str) -> set[Path]:
        """The files that the processes of a compute host run."""
        return set(
            map(Path, self.run(TESTBED, "on", host, "sh", "-c", "readlink /proc/[0-9]*/exe").output.splitlines())
        )


@contextlib.contextmanager
def _bed(skein: Installation, limit: int, folder: Path) -> Iterator[Bed]:
    environment = {"TESTBED_NAME": folder.name, "TESTBED_DIR": str(folder / "bed")}
    bed = Bed(skein, folder, limit, environment)
    try:
        bed.run(TESTBED, "up").succeeded()
        yield bed
    finally:
        # Not through `run`, which would cut this short after Ctrl-C.
        subprocess.run(["env", *map("=".join, environment.items()), TESTBED, "down"], check=True)


def test(name: str, action: Callable[[Bed], object], skein: Installation, limit: int) -> Test:
    def on_a_bed(folder: Path) -> None:
        with _bed(skein, limit, folder) as bed:
            action(bed)

    return Test(name, on_a_bed)
