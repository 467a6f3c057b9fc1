"""Obtains packages into the test cache, without root and without installing them."""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from harness.cache import cached
from harness.jobs import Command, Failure, Installation, run
from harness.runner import ROOT

_DOWNLOAD_SECONDS = 600

# Where Debian keeps the libraries of this architecture.
LIBRARIES = f"usr/lib/{sysconfig.get_config_var('MULTIARCH')}"


def obtain(command: Command, folder: Path) -> None:
    """Runs one step of obtaining a package."""
    run(command, folder, _DOWNLOAD_SECONDS).succeeded()


def debian(name: str, versions: dict[str, str], with_dependencies: bool = False) -> Path:
    """The root of these packages, unpacked together. Debian's revision of each version is free.

    Their dependencies are those that this machine has not installed.
    """

    def unpack(folder: Path) -> None:
        wanted = [f"{package}={version}-*" for package, version in versions.items()]
        if with_dependencies:
            command = ["apt-get", "install", "--simulate", "--no-install-recommends", *wanted]
            plan = run(command, folder, _DOWNLOAD_SECONDS).succeeded().output
            wanted += [package for package in re.findall(r"(?m)^Inst (\S+) \(", plan) if package not in versions]
        obtain(["apt-get", "download", *wanted], folder)
        for archive in list(folder.glob("*.deb")):
            obtain(["dpkg", "-x", archive, folder], folder)
            archive.unlink()

    return cached(f"clients/{name}", unpack)


def conda(name: str, specifications: list[str]) -> Path:
    """The prefix of an environment with these packages from conda-forge."""

    def create(folder: Path) -> None:
        obtain(["micromamba", "create", "-qy", "-p", folder / "prefix", "-c", "conda-forge", *specifications], folder)

    return cached(f"clients/{name}", create) / "prefix"


def pypi_archive(arguments: Command, sha256: str, folder: Path) -> Path:
    """Downloads one file with `pip download`, and checks it."""
    obtain([sys.executable, "-m", "pip", "download", "--no-deps", "--dest", "download", *arguments], folder)
    (archive,) = (folder / "download").iterdir()
    _check(archive, sha256)
    return archive


def debian_source(name: str, path: str, sha256: str) -> Path:
    """The unpacked upstream archive of a Debian source package. `path` is its place in Debian's pool."""

    def unpack(folder: Path) -> None:
        archive = folder / Path(path).name
        obtain([ROOT / "testing/harness/debian-source", path, archive], folder)
        _check(archive, sha256)
        obtain(["tar", "-xf", archive, "--strip-components=1"], folder)
        archive.unlink()

    return cached(f"clients/{name}/source", unpack)


def _check(archive: Path, sha256: str) -> None:
    if hashlib.sha256(archive.read_bytes()).hexdigest() != sha256:
        raise Failure(f"the SHA-256 of {archive} is not {sha256}")


def built(name: str, part: str, skein: Installation, flags: Command, build: Callable[[Path], object]) -> Path:
    """The folder of something that `build` compiles. It is kept while Skein's headers and these flags stay the same."""
    headers = b"".join(path.read_bytes() for path in sorted((skein.prefix / "include").rglob("mpi*.h")))
    digest = hashlib.sha256(headers + repr(flags).encode()).hexdigest()
    return cached(f"clients/{name}/{skein.mpicc.name}-{digest[:12]}/{part}", build)


def search_path(*folders: Path) -> dict[str, str]:
    """The environment in which a program finds the libraries of unpacked packages. Only mpiexec gives it Skein."""
    return {"LD_LIBRARY_PATH": ":".join(map(str, folders))}


def swap(skein: Installation, *folders: Path) -> dict[str, str]:
    """The environment in which a program finds Skein first, and its other libraries in these folders."""
    return search_path(skein.library.parent, *folders)
