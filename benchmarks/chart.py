"""The chart of catalog.py: kgen's time as a bar, and each peer's as a mark."""

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from peers import PEERS


def draw(rows, size, setting, path):
    figure = Figure(figsize=(10, 1.5 + 0.14 * len(rows)), layout="constrained")
    both = figure.subplots(1, 2, sharex=True, sharey=True)
    shortest = 1e6 * min(min(row.seconds[size].values()) for row in rows)
    for is_backward, axes in enumerate(both):
        shown = [row for row in rows if row.is_backward == is_backward]
        times = {row.name: {who: 1e6 * time for who, time in row.seconds[size].items()} for row in shown}
        bars = axes.barh(
            list(times), [each["kgen"] for each in times.values()], 0.6, color="0.75", label="kgen"
        )
        for index, (peer, marker) in enumerate(zip(PEERS, "osD^vP*X", strict=True)):
            if marks := {name: each[peer] for name, each in times.items() if peer in each}:
                axes.scatter(marks.values(), list(marks), 24, f"C{index}", marker, label=peer, zorder=3)
        for bar, row in zip(bars, shown, strict=True):
            axes.annotate(f" {row.speedup(size):.1f}x", (0, 0.45), xycoords=(axes, bar), va="center", size=9)
        axes.set(
            xscale="log", xlabel="microseconds (less is faster)", title=("Forward", "Backward")[is_backward]
        )
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(axis="x", color="0.9")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    both[0].set(xlim=(shortest / 2, None), ylim=(len(rows) / 2 - 0.4, -0.6))
    figure.legend(*both[0].get_legend_handles_labels(), loc="outside lower center", ncols=8, frameon=False)
    figure.suptitle(f"{setting}. Each bar shows kgen's speed-up over the fastest peer.")
    figure.savefig(path, dpi=110)
