"""Put patches over a form, behind as few comparisons as will do."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import or_

from kgen.ir.node import Node, equal, select, truth
from kgen.search.survey import Form, Survey

_FAR = 40  # beyond this on both sides, one comparison of abs(x) serves for two


@dataclass(frozen=True)
class Patch:
    low: float
    high: float
    form: Form


def stitch(base: Form, found: list[Patch], survey: Survey) -> Form:
    """`found` is in order."""
    m, spans = survey.m, _joined([(patch.low, patch.high) for patch in found], survey)
    far = min(-spans[0][1], spans[-1][0]) if spans and spans[0][0] == -spans[-1][1] == -math.inf else 0

    def build(x: Node) -> Node:
        masks: dict[Node, Node] = {}
        for patch in found:
            y = m.label(patch.form.build(x), f"repair: {patch.form.notes[0]}")
            masks[y] = masks.get(y, truth(False, m.dtype)) | _within(x, patch.low, patch.high)
        patched = usual = base.build(x)
        for y, mask in masks.items():
            patched = m.rarely(mask, y, patched) if y.args else select(mask, y, patched)
        tests = [_within(x, *span) for span in spans]
        tests = [abs(x) >= far, *tests[1:-1]] if far > _FAR else tests
        return m.rarely(reduce(or_, tests), patched, usual) if len(masks) > 1 else patched

    notes = [f"from {patch.low:.6g} to {patch.high:.6g}: {patch.form.notes[0]}" for patch in found]
    return Form(build, (*base.notes, *notes))


def _within(x: Node, low: float, high: float) -> Node:
    """False for NaN."""
    if low == high:
        return equal(x, low)
    if low == -high:
        return abs(x) <= high
    bounds = [bound for bound, end in ((x >= low, low), (x <= high, high)) if math.isfinite(end)]
    return reduce(Node.__and__, bounds, truth(True, x.dtype))


def _joined(spans: list[tuple[float, float]], survey: Survey) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for low, high in spans:
        touches = joined and survey.index(low) - survey.index(joined[-1][1]) <= 1
        joined.append((joined.pop()[0] if touches else low, high))
    return joined
