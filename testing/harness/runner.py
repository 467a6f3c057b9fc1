"""The command line, scheduling and report that all test runners share."""

import argparse
import json
import os
import re
import signal
import tempfile
import textwrap
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from harness.flavors import FLAVORS
from harness.jobs import Failure, Installation, interrupted

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "build/results.jsonl"

# A failure shows this many lines from each end of its output.
_EVIDENCE_LINES = 15
_SLOWEST_SHOWN = 3


@dataclass(frozen=True)
class Test:
    """`action` gets an empty working folder, and raises `Failure` if the test fails."""

    name: str
    action: Callable[[Path], object]
    skip_reason: str | None = None


@dataclass(frozen=True)
class _Result:
    name: str
    seconds: float
    failure: str | None


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from error


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """The options of every runner."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("patterns", nargs="*", type=_pattern, metavar="REGEX", help="run the tests whose names match any of these")
    add("--prefix", type=Path, default=ROOT / "build/stage", help="the installation to test (default: build/stage)")
    add("--flavor", choices=FLAVORS, default="mpich", help="the ABI to test (default: mpich)")
    add("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="a setting for every job")
    add("-j", "--jobs", type=_positive, default=len(os.sched_getaffinity(0)), help="tests at once (default: CPUs)")
    add("--limit", type=_positive, metavar="SECONDS", help="replace the time limit of every test")
    add("--record", metavar="TITLE", help="note the results under this title, for testing/harness/conformance")
    add("--list", action="store_true", help="only print the names")
    add("-v", "--verbose", action="store_true", help="print every test with its time, and failures in full")
    return parser


def installation(options: argparse.Namespace) -> Installation:
    """The installation that the options name."""
    skein = Installation(options.prefix.resolve(), dict(options.set), FLAVORS[options.flavor])
    if not (options.list or skein.library.exists()):
        raise SystemExit(f"{skein.library} does not exist: run `make` first, with {options.flavor} in FLAVORS")
    return skein


def run_tests(tests: Sequence[Test], options: argparse.Namespace) -> int:
    """Runs the tests that the options select, prints a report, and returns the exit status."""
    if options.patterns:
        tests = [test for test in tests if any(pattern.search(test.name) for pattern in options.patterns)]
    if not tests:
        raise SystemExit("no test matches; --list prints their names")
    if options.list:
        print("\n".join(test.name for test in tests))
        return 0

    skipped = [test for test in tests if test.skip_reason]
    if options.verbose:
        for test in skipped:
            print(f"skip          {test.name}: {test.skip_reason}")
    results = []
    _set_signals()
    pool = ThreadPoolExecutor(options.jobs)
    try:
        for future in as_completed([pool.submit(_run_one, test) for test in tests if not test.skip_reason]):
            results.append(future.result())
            _print_result(results[-1], options.verbose)
    except KeyboardInterrupt:
        raise SystemExit(f"interrupted after {len(results)} tests") from None
    finally:
        interrupted.set()
        pool.shutdown(cancel_futures=True)

    for result in sorted(results, key=lambda result: -result.seconds)[:_SLOWEST_SHOWN]:
        print(f"slowest {result.seconds:5.1f} s {result.name}")
    failed = sorted(result.name for result in results if result.failure)
    for name in failed:
        print(f"failed: {name}")
    print(f"{len(results) - len(failed)} passed, {len(failed)} failed, {len(skipped)} skipped")
    if options.record:
        _record(options.record, results, skipped)
    return 1 if failed else 0


def _record(title: str, results: list[_Result], skipped: list[Test]) -> None:
    rows: list[tuple[str, str, str | None]] = [(test.name, "skipped", test.skip_reason) for test in skipped]
    rows += [
        (each.name, "failed" if each.failure else "passed", (each.failure or "").split("\n")[0]) for each in results
    ]
    with RESULTS.open("a") as file:
        print(
            json.dumps([title, [dict(zip(("name", "outcome", "reason"), row, strict=True)) for row in rows]]), file=file
        )


def _set_signals() -> None:
    """Makes SIGTERM end the run tidily, and keeps the signals that our caller ignores from being ignored by the tests."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # `nohup`, and `&` in a script, ignore these. A child inherits that, but not a handler that does nothing.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def _run_one(test: Test) -> _Result:
    start = time.monotonic()
    failure = None
    with tempfile.TemporaryDirectory(prefix="skein-test-") as folder:
        try:
            test.action(Path(folder))
        except Failure as error:
            failure = str(error)
    return _Result(test.name, time.monotonic() - start, failure)


def _print_result(result: _Result, verbose: bool) -> None:
    if result.failure:
        reason, *evidence = result.failure.splitlines()
        if not verbose and len(evidence) > 2 * _EVIDENCE_LINES:
            evidence[_EVIDENCE_LINES:-_EVIDENCE_LINES] = ["[... -v shows all]"]
        print(f"FAIL {result.seconds:6.1f} s {result.name}: {reason}")
        print(textwrap.indent("\n".join(evidence), "    "), flush=True)
    elif verbose:
        print(f"ok   {result.seconds:6.1f} s {result.name}", flush=True)
