"""Tables of figures, and their places in docs/performance.md and the README."""

import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from common import summary
from common.libraries import ROOT

PAGE = ROOT / "docs/performance.md"
README = ROOT / "README.md"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in [heads, *rows]]
    return "\n".join([lines[0], f"|---|{'--:|' * (len(heads) - 1)}", *lines[1:]])


class Samples:
    """Times by row and library. An infinite one is a run that did not end in time."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, column: str, figures: dict[str, float], suffix: str = "") -> None:
        for row, value in figures.items():
            self.rows[row + suffix][column].append(value)

    def only(self, columns: Sequence[str]) -> "Samples":
        chosen = Samples()
        for row, times in self.rows.items():
            chosen.rows[row].update({column: times[column] for column in columns if column in times})
        return chosen

    def medians(self, row: str) -> dict[str, float]:
        return {column: statistics.median(values) for column, values in self.rows[row].items()}

    def ratio(self, row: str) -> float:
        """Ours over the best peer's; a case that we did not finish counts as infinite."""
        medians = self.medians(row)
        ours = medians.get("ours", math.inf)
        best = min(value for column, value in medians.items() if column not in ("floor", "ours"))
        return ours if math.isinf(ours) else ours / best

    def table(self, rows: Sequence[str], columns: Sequence[str], over: str = "best peer") -> str:
        def cell(value: float | None) -> str:
            return "" if value is None else "too slow" if math.isinf(value) else f"{value:,.0f}"

        lines = [[row, *(cell(self.medians(row).get(c)) for c in columns), f"{self.ratio(row):.2f}"] for row in rows]
        ratios = [self.ratio(row) for row in rows]
        return (
            f"{table(['case', *columns, f'ours / {over}'], lines)}\n\n"
            f"median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}, "
            f"ahead in {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
        )


def _split(page: Path, section: str) -> tuple[str, str, str]:
    """The page up to `<!-- SECTION -->`, the section's text, and the page from `<!-- end -->` on."""
    before, start, rest = page.read_text().partition(f"<!-- {section} -->\n")
    text, end, after = rest.partition("<!-- end -->")
    if not end:
        sys.exit(f"{page} has no section between <!-- {section} --> and <!-- end -->")
    return before + start, text, end + after


def _replace(page: Path, section: str, text: str) -> None:
    before, _, after = _split(page, section)
    page.write_text(f"{before}\n{text}\n\n{after}")


def summarise() -> None:
    """Writes the summary at the opening of the page, and in the README."""
    sections = {name: _split(PAGE, name)[1] for name in summary.SECTIONS}
    _replace(PAGE, "summary", table(summary.HEADS, summary.rows(sections, "")))
    _replace(README, "summary", table(summary.HEADS, summary.rows(sections, str(PAGE.relative_to(ROOT)))))


def publish(section: str, text: str) -> None:
    _replace(PAGE, section, text)
    summarise()
