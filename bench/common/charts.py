"""The charts in docs/charts, which gnuplot draws. Each function returns the Markdown that shows its chart."""

import subprocess

from common.libraries import ROOT

_COLOURS = {
    "ours": "#d55e00",
    "intel": "#0072b2",
    "mpich": "#009e73",
    "mpich4": "#56b4e9",
    "openmpi": "#cc79a7",
    "mvapich": "#777777",
}

# For each library, the time at each size.
Curves = dict[str, dict[int, float]]


def _draw(name: str, title: str, size: tuple[int, int], script: list[str]) -> str:
    path = ROOT / f"docs/charts/{name}.svg"
    path.parent.mkdir(exist_ok=True)
    terminal = f"set terminal svg size {size[0]},{size[1]} font 'sans-serif,12' noenhanced background 'white'"
    commands = "\n".join([terminal, "set border 3 lc '#777777'; set tics nomirror", *script, ""])
    path.write_text(subprocess.run(["gnuplot"], input=commands, stdout=subprocess.PIPE, text=True, check=True).stdout)
    return f"![{title}](charts/{path.name})"


def times_by_size(name: str, title: str, panels: dict[str, Curves]) -> str:
    """Times are in microseconds."""
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    script = [
        f"set multiplot layout {rows},{columns} title '{title}'",
        "set logscale x 2; set logscale y; set grid lc '#cccccc'; set key top left reverse Left",
        "set xtics 1, 32 format '%.0b %BB'; set format y '%g'; set ylabel 'microseconds'",
    ]
    for panel, curves in panels.items():
        styles = (f"'-' with linespoints pt 7 ps 0.4 lw 2 lc '{_COLOURS[each]}' title '{each}'" for each in curves)
        script += [f"set title '{panel}'", f"plot {', '.join(styles)}"]
        for curve in curves.values():
            script += [*(f"{size} {time}" for size, time in sorted(curve.items())), "e"]
    return _draw(name, title, (240 + 360 * columns, 80 + 320 * rows), [*script, "unset multiplot"])


def ratios_by_row(name: str, title: str, ratios: dict[str, float]) -> str:
    ranked = sorted(ratios.items(), key=lambda pair: pair[1], reverse=True)
    script = [
        f"set title '{title}'; unset key; set grid xtics lc '#cccccc'; set ytics scale 0; set style fill solid",
        f"set xrange [0:{max(1.1, 1.1 * ranked[0][1])}]; set yrange [-1:{len(ranked)}]",
        "set arrow from 1, graph 0 to 1, graph 1 nohead front",
        f"plot '-' using ($2/2):0:($2/2):(0.35):ytic(1) with boxxyerror lc '{_COLOURS['ours']}'",
        # Without its quotes, a name that starts with "e" would end the data.
        *(f'"{row}" {ratio}' for row, ratio in ranked),
        "e",
    ]
    return _draw(name, title, (760, 100 + 16 * len(ranked)), script)
