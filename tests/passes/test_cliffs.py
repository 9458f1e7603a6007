"""Formulas that nobody tuned: everyday inputs stay off the long rare paths, and the results are right."""

import exact
import numpy as np
import pytest

import kgen
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.ops import LONGEST_INLINE_PATH, Op
from kgen.passes.pipeline import lower
from kgen.targets.cost import operations, usual_path


@pytest.mark.parametrize(
    ("define", "order", "target"),
    [
        (lambda m: lambda x: m.where(x > 1, m.log(x) + 0.25, m.tanh(x)), 0, "avx512"),
        (lambda m: lambda x: m.where(x > 0, x * m.tanh(x), m.expm1(x) / (1 + m.exp(-2 * x))), 1, "avx512"),
        (lambda m: lambda x: m.erf((x - 1) * 2.25), 1, "avx512"),
        (lambda m: lambda x: m.exp(-2 * m.exp(-x)), 0, "avx512"),
        (lambda m: lambda x: m.exp(-abs(x)) * m.cos(2 * x), 1, "avx512"),
        (lambda m: lambda x: m.sin(30 * x), 0, "avx2"),
        (lambda m: lambda x: x + m.sin(2.5 * x) * m.sin(2.5 * x) / 2.5, 1, "avx2"),
    ],
)
def test_widely_spread_inputs_take_a_short_path(define, order, target):
    f, written = kgen.activation(define(kgen)), define(exact.BALLS)
    kernel, _ = lower((f.grad if order else f).request(target=target))
    x = np.float32([*np.random.default_rng(0).normal(0, 4, 600), 1, 1.0000001, 0.99999994, 1e-30, -1e-30])
    path = usual_path(kernel.outputs[0])
    assert operations(path) <= 36
    for branch in (node for node in path if node.op is Op.RARELY):
        if operations([node for node in walk([branch.args[1]]) if node not in path]) > LONGEST_INLINE_PATH:
            assert evaluate(branch.args[:1], {"x": x}, kernel.target)[0].mean() < 0.005
    (got,) = evaluate(kernel.outputs, {"x": x}, kernel.target)
    error, point, judged = exact.worst(exact.slope(written, 0) if order else written, [x], got)
    assert judged > 600 and error <= exact.BOUNDS["float32"][order], point
