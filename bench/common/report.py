"""Tables of figures, and their places in docs/performance.md."""

import math
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence

from common.libraries import ROOT

PAGE = ROOT / "docs/performance.md"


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

    def medians(self, row: str) -> dict[str, float]:
        return {column: statistics.median(values) for column, values in self.rows[row].items()}

    def ratio(self, row: str) -> float:
        """Ours over the best peer's; a case that we did not finish counts as infinite."""
        medians = self.medians(row)
        ours = medians.get("ours", math.inf)
        best = min(value for column, value in medians.items() if column not in ("floor", "ours"))
        return ours if math.isinf(ours) else ours / best

    def table(self, rows: Sequence[str], columns: Sequence[str]) -> str:
        def cell(value: float | None) -> str:
            return "" if value is None else "too slow" if math.isinf(value) else f"{value:,.0f}"

        lines = [[row, *(cell(self.medians(row).get(c)) for c in columns), f"{self.ratio(row):.2f}"] for row in rows]
        ratios = [self.ratio(row) for row in rows]
        return (
            f"{table(['case', *columns, 'ours / best peer'], lines)}\n\n"
            f"median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}, "
            f"ahead in {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
        )


def publish(section: str, text: str) -> None:
    """Replaces what the page has between `<!-- SECTION -->` and `<!-- end -->`."""
    start = f"<!-- {section} -->\n"
    pattern = f"(?<={re.escape(start)}).*?(?=<!-- end -->)"
    page, found = re.subn(pattern, lambda _: f"\n{text}\n\n", PAGE.read_text(), count=1, flags=re.DOTALL)
    if not found:
        sys.exit(f"{PAGE} has no line {start}")
    PAGE.write_text(page)
