"""The summary of docs/performance.md. It is read from the page's own tables, so it cannot disagree with them."""

import re
import statistics
from dataclasses import dataclass

# For each section in the summary, in order: its title, and the anchor of its heading.
SECTIONS = {
    "patterns far": ("Patterns of applications, CPUs far apart", "patterns"),
    "patterns near": ("Patterns of applications, CPUs near", "patterns"),
    "profiled far": ("Patterns from profiles of whole programs", "profiled-patterns"),
    "programs": ("Whole programs", "whole-programs"),
    "mpibench far": ("Single operations, CPUs far apart", "single-operations"),
    "mpibench near": ("Single operations, CPUs near", "single-operations"),
    "imb": ("`IMB-MPI1` at every size, over Intel MPI", "every-size"),
    "cluster": ("Between hosts by TCP, over MPICH", "between-hosts"),
}
HEADS = ["Our time over the best peer's", "Rows", "Median", "Worst", "Worst row"]


@dataclass(frozen=True)
class Ratios:
    by_row: dict[str, float]
    median: float


def ratios(section: str) -> Ratios | None:
    """Those of a table by cases or by sizes, if the section has one."""
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line.startswith("| ")]
    if len(lines) < 2:
        return None
    heads, *rows = lines
    # A table by cases gives its median, which was taken before rounding.
    if stated := re.search(r"^median (\S+),", section, re.MULTILINE):
        return Ratios({f"`{row[0]}`": float(row[-1]) for row in rows}, float(stated[1]))
    by_size = {
        f"{benchmark}, {size} bytes": float(cell.split()[0])
        for size, *cells in rows
        for benchmark, cell in zip(heads[1:], cells, strict=True)
        if cell and size[0].isdigit()
    }
    return Ratios(by_size, statistics.median(by_size.values()))


def rows(sections: dict[str, str], page: str) -> list[list[str]]:
    """One for each section that has figures. Its title links to the section in `page`."""
    lines = []
    for name, (title, anchor) in SECTIONS.items():
        if found := ratios(sections[name]):
            worst, ratio = max(found.by_row.items(), key=lambda pair: pair[1])
            figures = [str(len(found.by_row)), f"{found.median:.2f}", f"{ratio:.2f}"]
            age = " (an earlier release)" if "an earlier release" in sections[name] else ""
            lines.append([f"[{title}]({page}#{anchor}){age}", *figures, worst])
    return lines
