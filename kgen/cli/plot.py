"""Draws a function and its derivative, with kgen's error beside that of the formula as written."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kgen.api.activation import Activation
from kgen.certify.contract import Contract
from kgen.certify.reference import Reference
from kgen.cli.peers import NUMPY, as_written
from kgen.ir.dtypes import DType
from kgen.ir.node import truth
from kgen.passes.prepare import prepared

_POINTS = 3001
_LEAST, _MOST = 1e-2, 1e8  # errors beyond these are drawn at the edge
_BLUE, _ORANGE, _GREY = "#1f6fb5", "#e0832b", "#555555"


def draw(f: Activation, name: str, span: tuple[float, float], dtype: DType, path: Path) -> None:
    """One row for each output."""
    slope, (first, *others) = f.grad, f.operands
    held = {other: f.definition.defaults.get(other, 1) for other in others}
    value, slope = f.bind(**held), slope.bind(**held)
    x = np.linspace(*span, _POINTS).astype(dtype.numpy)

    rows = len(f.formulas)
    figure = Figure(figsize=(12, 0.5 + 3.2 * rows), layout="constrained")
    title = ", ".join(
        [f"{name} = {f.heading.formula}", *[f"{key} = {number}" for key, number in held.items()]]
    )
    figure.suptitle(textwrap.shorten(title, 130, placeholder=" ..."), parse_math=False)
    grid = figure.subplots(rows, 3, squeeze=False, sharex=True)
    for column, (label, g, style) in enumerate([("value", value, "-"), ("derivative", slope, "--")], 1):
        request = g.request((first,), dtype)
        ours = g(x) if g.several else (g(x),)
        with np.errstate(all="ignore"):
            written = as_written(g, NUMPY, dtype, [first])(x)
        for row, formula in enumerate(request.formulas):
            body, contract = prepared(formula, g.by, request)
            exact = Reference(body, truth(False)).sample({first: x.astype(np.float64)}, contract)
            errors = [exact.errors(np.broadcast_to(results[row], x.shape)) for results in (written, ours)]
            grid[row, 0].plot(x, ours[row], style, color=_BLUE if column == 1 else _GREY, label=label)
            _draw_errors(grid[row, column], x, errors, contract)
            grid[row, column].set_title(f"Error of the {label} in {dtype}")
    for row in range(rows):
        grid[row, 0].set_title(f"Output {row}" if f.several else "The function")
        grid[row, 0].legend(frameon=False)
    for axes in grid.flat:
        axes.set_xlabel(first)
        axes.grid(alpha=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def _draw_errors(axes: Any, x: Any, errors: list[Any], contract: Contract) -> None:
    for label, colour, units in zip(["as written", "kgen"], [_ORANGE, _BLUE], errors, strict=True):
        worst = f"{label}: worst {units.max():.2g}"
        axes.plot(x, units.clip(_LEAST, _MOST), ".", markersize=2, color=colour, label=worst)
    axes.axhline(contract.bound, color=_GREY, linewidth=1, linestyle=":", label=f"bound: {contract.bound:g}")
    highest = min(max(units.max() for units in errors), _MOST)
    axes.set(yscale="log", ylim=(2 * _LEAST, max(highest * 3, 300)), ylabel="units (about one ULP)")
    axes.legend(frameon=False, markerscale=5, loc="upper right")
