"""The folder that holds whatever the tests download or build, shared by all checkouts.

An entry is either absent or complete, so runs may overlap or be interrupted.
"""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("TEST_CACHE") or _USER_CACHE / "skein").absolute()


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """Returns the entry's folder. If it is not there yet, `fill` gets it empty and fills it."""
    folder = CACHE / name
    complete = folder / ".complete"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(folder.name + ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder
