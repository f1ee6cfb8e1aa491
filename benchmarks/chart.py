"""The chart of cost against window length."""

from pathlib import Path

from benchmarks.results import Results
from benchmarks.tables import ENGINES, LABELS, rounded
from benchmarks.workloads import LENGTHS

COLOURS = dict(zip(ENGINES, ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#8a7500"], strict=True))
TICKS = {3: "3 s", 30: "30 s", 300: "5 min", 3600: "1 h"}
LABEL_GAP = 1.9  # the least ratio between the heights of two labels


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.6), dpi=150, layout="constrained")
    axes = figure.subplots()
    line_ends = []
    for system, colour in COLOURS.items():
        found = {
            panes: results.throughput.get(f"{system}/{w.name}") for panes, w in LENGTHS.items()
        }
        points = [(panes, 1e6 / each.rate, each.steady) for panes, each in found.items() if each]
        if not points:
            continue
        x, y, steady = zip(*points, strict=True)
        axes.plot(x, y, color=colour, linewidth=3 if system == "twostack" else 1.5)
        fills = [colour if full else "white" for full in steady]
        axes.scatter(x, y, c=fills, edgecolors=colour, zorder=3)
        line_ends.append((y[-1], x[-1], system))

    height = 0.0
    for cost, panes, system in sorted(line_ends):
        height = max(cost, height * LABEL_GAP)
        label = f"{LABELS[system]}, {rounded(cost)} µs"
        axes.text(panes * 1.2, height, label, color=COLOURS[system], va="center", weight="bold")

    axes.set(xscale="log", yscale="log", xlim=(2, 4200))
    axes.set_title("CPU time for each event, by window length (lower is better)", loc="left")
    axes.set_xlabel("Window, sliding every second. Hollow: windows not yet full when measured.")
    axes.set_ylabel("Microseconds")
    axes.set_xticks(list(LENGTHS), [TICKS[panes] for panes in LENGTHS])
    axes.yaxis.set_major_formatter(lambda value, _: rounded(value))
    axes.minorticks_off()
    axes.grid(color="#e4e4e4")
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, metadata={"Software": None})
