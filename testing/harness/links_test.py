"""The link checker accepts sound links, and names each broken one."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from harness.links import Checkout

# Spelled apart from the pages' names, which the checker would otherwise look for in this checkout.
DOCS = "docs"
PAGE = "# What `MPI_Init` does, *and* why?\n## Limits\n## Limits\n```\n# No heading\n```\n"


def faults(name: str, text: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        subprocess.run(["git", "init", "--quiet"], cwd=root, check=True)
        (root / DOCS).mkdir()
        for file, content in {f"{DOCS}/a.md": PAGE, ".gitignore": "built", "built": "", name: text}.items():
            (root / file).write_text(content)
        return list(Checkout(root).faults())


class Links(unittest.TestCase):
    def test_sound_links(self) -> None:
        sound = ["a.md#what-mpi_init-does-and-why", "a.md#limits-1", "#top", "..", "/.gitignore", "https://example.org"]
        text = "# Top\n`[code](none.md)`\n" + "\n".join(f"[link]({address})" for address in sound)
        self.assertEqual(faults(f"{DOCS}/b.md", text), [])

    def test_broken_links(self) -> None:
        broken = {
            "none.md": "no such file",
            "../built": "no such file",
            "a.md#limits-2": "no such heading",
            "a.md#no-heading": "no such heading",
            "#limits": "no such heading",
            "https:/example.org": "not the address of a site",
        }
        for address, fault in broken.items():
            for form in ["Text\n[link]({})", "Text\n![image]({})", "Text\n[link][1]\n\n[1]: {}"]:
                self.assertEqual(faults(f"{DOCS}/b.md", form.format(address)), [f"{DOCS}/b.md:2: {address}: {fault}"])

    def test_a_link_in_a_table(self) -> None:
        self.assertEqual(faults("b.md", "| A |\n|---|\n| [link](none.md) |"), ["b.md:3: none.md: no such file"])

    def test_pages_that_code_names(self) -> None:
        self.assertEqual(faults("a.rs", f"// {DOCS}/a.md#limits, https://example.org/{DOCS}/b.md"), [])
        for prefix in ["// `", "$root/", "/../../"]:
            self.assertEqual(faults("a.rs", f"{prefix}{DOCS}/b.md"), [f"a.rs:1: /{DOCS}/b.md: no such file"])
