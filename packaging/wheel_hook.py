"""Fills the wheel with what `make install` lays out, as data that pip unpacks into the environment's prefix."""

import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def replace_link(link: Path) -> None:
    """A wheel cannot hold a symbolic link, and a copy of a library would be a second library."""
    target = link.resolve()
    link.unlink()
    if link.parent.name != "lib":
        shutil.copy(target, link)
    elif link.suffix == ".so":
        # Only the linker asks for this name, and it reads scripts.
        link.write_text(f"INPUT({target.name})\n")
    else:
        # Programs ask for this name. An empty library that needs the real one brings that in.
        options = f"-Wl,-soname,{link.name},-rpath,$ORIGIN,--enable-new-dtags,--no-as-needed"
        subprocess.run(["cc", "-shared", "-nostdlib", options, target, "-o", link], check=True)


class InstallationHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.tree = Path(tempfile.mkdtemp(prefix="skein-wheel-"))
        subprocess.run(["make", "install", "DESTDIR=", f"PREFIX={self.tree}"], cwd=self.root, check=True)
        for link in [path for path in self.tree.rglob("*") if path.is_symlink()]:
            replace_link(link)
        glibc = subprocess.check_output([Path(self.root, "packaging/oldest-glibc"), self.tree], text=True)
        build_data["tag"] = f"py3-none-manylinux_{glibc.strip().replace('.', '_')}_{platform.machine()}"
        build_data["pure_python"] = False
        # With `bypass-selection`, hatchling would take nothing out of a folder.
        files = [path for path in self.tree.rglob("*") if path.is_file()]
        build_data["shared_data"] = {str(file): str(file.relative_to(self.tree)) for file in files}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.tree)
