"""The most that rounding can add to a polynomial's value. Samples miss it where it peaks narrowly."""

import numpy as np

from kgen.certify.contract import ulp
from kgen.ir.dtypes import Floats
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import fold, walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.targets.machine import Machine


def worst_rounding(coefficients: Floats, t: Floats, m: Machine) -> Floats:
    """To first order, as `m` evaluates it. Each row of `t` has its own row of coefficients."""
    terms = {f"c{power}": column[:, None] for power, column in enumerate(coefficients.T)}
    root = m.polynomial(var("t", m.dtype), [var(name, m.dtype) for name in terms])
    nodes = walk([root])
    sizes = dict(zip(nodes, np.abs(evaluate(nodes, {"t": t, **terms}, m.target), dtype=float), strict=True))

    def rule(node: Node, errors: list[Floats]) -> Floats:
        if node.op in (Op.MUL, Op.FMA):
            errors = [errors[0] * sizes[node.args[1]], errors[1] * sizes[node.args[0]], *errors[2:]]
        return sum(errors, ulp(sizes[node], m.dtype) / 2) if errors else np.zeros(t.shape)

    return fold([root], rule)[root]
