#!/usr/bin/env python3
"""Checks the links of every Markdown file in a checkout, and the pages of the manual that any file names by path.

A link to another site is checked for its form alone, and never fetched.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# A page's path from the root. After a slash it must follow a variable or `..`, which another site's path does not.
MENTION = re.compile(r"(?:(?<![\w/.-])|\.\./|\$\{?\w+\}?/)(docs/[\w/.-]+\.md\b(?:#[\w-]+)?)")


@cache
def blocks(page: Path) -> list[Token]:
    return MARKDOWN.parse(page.read_text())


@cache
def anchors(page: Path) -> set[str]:
    """By GitHub's rule: lower case, no punctuation, a hyphen for each space, and a number after a repeated one."""
    found: set[str] = set()
    for opening, heading in zip(blocks(page), blocks(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children or [] if part.type in ("text", "code_inline"))
            anchor = stem = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{stem}-{repeats}"
            found.add(anchor)
    return found


def links(page: Path) -> Iterator[tuple[int, str]]:
    """The line and the address of each link and image."""
    for block in blocks(page):
        line = block.map[0] + 1 if block.map else 0
        for part in block.children or []:
            line += part.type in ("softbreak", "hardbreak")
            if part.type in ("link_open", "image"):
                yield line, str(part.attrs.get("href", part.attrs.get("src")))


def mentions(file: Path) -> Iterator[tuple[int, str]]:
    """The line of each page that a file names, and its address from the root."""
    for line, text in enumerate(file.read_text(errors="replace").split("\n"), 1):
        for path in MENTION.findall(text):
            yield line, f"/{path}"


class Checkout:
    """What git has or would add. An ignored file is no target, since a reader's copy lacks it."""

    def __init__(self, root: Path) -> None:
        command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        names = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=True).stdout.split("\0")
        self.root = root.resolve()
        self.files = sorted(self.root / name for name in set(names) if (self.root / name).is_file())
        self.targets = {place for file in self.files for place in [file, *file.parents]} - set(self.root.parents)

    def fault(self, file: Path, address: str) -> str | None:
        try:
            url = urlsplit(address)
        except ValueError as error:
            return str(error)
        if url.scheme or url.netloc:
            is_sound = "@" in url.path if url.scheme == "mailto" else url.scheme in ("http", "https") and url.hostname
            return None if is_sound else "not the address of a site"
        if not address:
            return "an empty link"
        path, anchor = unquote(url.path), unquote(url.fragment)
        folder = self.root if path.startswith("/") else file.parent
        target = (folder / path.lstrip("/")).resolve() if path else file
        if target not in self.targets:
            return "no such file"
        if anchor and target.suffix == ".md" and anchor not in anchors(target):
            return "no such heading"
        return None

    def faults(self) -> Iterator[str]:
        for file in self.files:
            addresses = list(links(file)) if file.suffix == ".md" else []
            addresses += [(line, path) for line, path in mentions(file) if (line, path[1:]) not in addresses]
            for line, address in addresses:
                if fault := self.fault(file, address):
                    yield f"{file.relative_to(self.root)}:{line}: {address}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(Checkout(Path(__file__).resolve().parents[2]).faults()) or None)
