"""A few inputs that take a formula along each of its paths."""

import random
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from kgen.frontend.stepwise import steps
from kgen.ir.dtypes import Floats
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op

# Ordinary numbers, then the usual poles and ends of domains, then some at which exp overflows.
_USUAL = (0.37, -0.61, 1.7, -2.3, 5.9, -7.1, 0.83, 0.013, 0.0, 1.0, -1.0, 27.7, -31.3, 803.1, -811.7)
_LARGEST = 1e5  # beyond it, Python's whole numbers could take for ever
_MOST_PAIRED = 8  # constants, whose ratios are the roots of such lines as 2 * x - 3
_MOST_CANDIDATES = 400
_MOST_VALUES = 1_000_000  # of all steps at all candidates


def probes(formulas: Sequence[Node], names: Sequence[str], most: int) -> Floats:
    """A row for each input. After the usual ones, each makes some condition or some step come out anew."""
    nodes = walk(formulas)
    fixed = [arg for node in nodes if node.variables for arg in node.args if not arg.variables]
    constants = [size for size in map(steps(fixed, {}).__getitem__, fixed) if abs(size) < _LARGEST]
    numbers = list(_USUAL)
    distinct = dict.fromkeys(map(float, constants))
    for constant in distinct:
        numbers += [sign * factor * constant + 0.0 for factor in (1.07, 0.93, 1) for sign in (1, -1)]
    sizes = [size for size in distinct if size][:_MOST_PAIRED]
    numbers += [sign * a / b for a, b in permutations(sizes, 2) if abs(a / b) < _LARGEST for sign in (1, -1)]
    count = max(len(_USUAL), min(_MOST_CANDIDATES, _MOST_VALUES // len(nodes)))
    rng = random.Random(0)
    first = (numbers + rng.choices(numbers, k=count * (len(names) > 1)))[:count]
    # The other operands are often scales and widths, so they start out positive.
    columns = [first] + [
        [rng.uniform(0.2, 1.9) for _ in _USUAL] + rng.choices(numbers, k=len(first) - len(_USUAL))
        for _ in names[1:]
    ]
    values = steps(formulas, dict(zip(names, map(np.array, columns), strict=True)))
    outcomes = np.array(
        [
            values[node] if node.is_condition else np.isnan(values[node]) + 2 * np.isinf(values[node])
            for node in nodes
            if node.variables and (node.is_condition or node.op in (Op.VAR, Op.DIV, Op.CALL))
        ],
        np.uint8,
    ).reshape(-1, len(first))
    _, news = np.unique(outcomes, axis=1, return_index=True)
    chosen = sorted({*range(len(_USUAL)), *news.tolist()})
    return np.array(columns).T[chosen[:most]]
