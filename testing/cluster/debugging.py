"""`mpiexec --debug` on two hosts, driven through a terminal as a person would."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import time
from collections.abc import Iterator
from functools import partial

from cluster.bed import HOSTS, Bed, test
from cluster.launchers import by_ssh
from harness.jobs import Command, Failure, Installation, interrupted
from harness.runner import ROOT, Test

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")
_CTRL_A, _CTRL_C, _CTRL_K, _UP = "\x01", "\x03", "\x0b", "\x1b[A"

# Reading the symbols of the system's libraries would be most of the time.
_GDB = "gdb -nx -iex 'set debug-file-directory' -iex 'set auto-load off'"


class _Terminal:
    def __init__(self, descriptor: int, limit: int) -> None:
        self._descriptor, self._deadline = descriptor, time.monotonic() + limit
        self._screen, self._seen = b"", 0

    def type(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def expect(self, *patterns: str) -> None:
        """Waits until all have appeared, in this order."""
        for pattern in patterns:
            while not (found := re.compile(pattern, re.MULTILINE).search(self._text(), self._seen)):
                if interrupted.is_set() or time.monotonic() > self._deadline or not self._read():
                    raise Failure(f"the terminal never showed {pattern!r}, after:\n{self._text()}")
            self._seen = found.end()

    def ask(self, keys: str, *patterns: str) -> None:
        self.type(keys + "\r")
        self.expect(*patterns, r"^\(skein [-,\d]+\) ")

    def _text(self) -> str:
        return _ESCAPES.sub("", self._screen.decode(errors="replace"))

    def _read(self) -> bool:
        try:
            if select.select([self._descriptor], [], [], 0.1)[0]:
                self._screen += os.read(self._descriptor, 1 << 16)
        except OSError:
            return False
        return True


@contextlib.contextmanager
def _on_terminal(bed: Bed, arguments: Command) -> Iterator[tuple[_Terminal, subprocess.Popen[bytes]]]:
    ours, theirs = pty.openpty()
    own = {"TERM": "xterm", "XDG_STATE_HOME": str(bed.folder), "SKEIN_GDB": _GDB}
    environment = {**os.environ, **bed.skein.settings, **bed.environment, **own}
    # Only what runs inside the bed has the terminal, or Ctrl-C would end the way in.
    testbed, run, *mpiexec = by_ssh(bed)
    words = [testbed, run, "setsid", "--ctty", "--wait", *mpiexec, "--debug", "-n", "4", *arguments]
    job = subprocess.Popen(
        words, cwd=bed.folder, env=environment, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    )
    os.close(theirs)
    try:
        yield _Terminal(ours, bed.limit), job
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()
        os.close(ours)


def _session(bed: Bed) -> None:
    program = bed.folder / "heat"
    bed.run(bed.skein.mpicc, "-g", ROOT / "c-tests/debugger/heat.c", "-o", program).succeeded()
    # A job that nobody debugged would be ended by each of these while its ranks are stopped.
    limits = ["-genv", "SKEIN_NETWORK_TIMEOUT", "2s", "-genv", "SKEIN_DEADLOCK_DELAY", "100ms"]
    with _on_terminal(bed, [*limits, program]) as (terminal, job):
        terminal.expect(r"^\[0-3\] stopped before", r"^\(skein 0-3\) ")
        terminal.ask("break diffuse", r"^\[0-3\] Breakpoint 1 at heat.c")
        terminal.ask("continue", r"^\[0-3\] Breakpoint 1, diffuse")
        terminal.ask("print x", r"^\[0-2\] x = 3$", r"^\[3\] x = nan")
        terminal.ask("ranks 1,3")
        terminal.ask(f"{_UP}{_UP} + 1", r"^\[1\] x \+ 1 = 4$", r"^\[3\] x \+ 1 = nan")
        terminal.ask(f"nonsense{_CTRL_A}{_CTRL_K}ranks 0-1")
        terminal.ask("continue", r"^\[0-1\] running, waiting in MPI_Barrier")
        time.sleep(3)
        terminal.type(_CTRL_C)
        terminal.expect(r"^\[0-1\] stopped in MPI_Barrier at heat.c:13", r"^\(skein 0-1\) ")
        terminal.ask("ranks all")
        terminal.type("continue\r")
        terminal.expect(r"^rank 3 has nan")
        terminal.expect(r"^\[1-3\] got SIGSEGV at heat.c:18 \(store\)", r"^\(skein 0-3\) ")
        terminal.ask("bt", r"^\[0\] in MPI_Recv", r"^\[1-3\] at heat.c:18 \(store\)\n\[1-3\] called from heat.c:38")
        terminal.ask("ranks 0")
        terminal.ask("messages", r"^\[0\] a request waits .* tag 7", r"^\[0\] has not received .* tag 8")
        terminal.type("quit\r")
        bed.wait_until(lambda: job.poll() is not None, "mpiexec ended")
        if job.returncode != 1:
            raise Failure(f"exit status {job.returncode} after a crash")
    for host in HOSTS:
        bed.wait_until(partial(_is_clean, bed, host), f"the ranks and their gdbs left {host}")


def _is_clean(bed: Bed, host: str) -> bool:
    return not any(program.name in ("heat", "gdb") for program in bed.programs_on(host))


def _interrupt(bed: Bed) -> None:
    program = bed.compile("testing/cluster/endless.c")
    with _on_terminal(bed, [program]) as (terminal, job):
        terminal.expect(r"^\(skein 0-3\) ")
        terminal.type("run\r")
        terminal.expect(*[r"^pid \d \d+"] * 4)
        terminal.type(_CTRL_C)
        terminal.expect(r"\] stopped", r"^\(skein 0-3\) ")
        terminal.ask("print 6 * 7", r"^\[0-3\] 6 \* 7 = 42")
        terminal.type("quit\r")
        bed.wait_until(lambda: job.poll() is not None, "mpiexec ended")


def tests(skein: Installation, limit: int) -> list[Test]:
    return [test("debugger/session", _session, skein, limit), test("debugger/interrupt", _interrupt, skein, limit)]
