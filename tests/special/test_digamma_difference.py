"""digamma(a + d) - digamma(a), which the simplifier makes one function of."""

import numpy as np
import pytest
from flint import arb

from kgen.functions.special import digamma, digamma_difference
from kgen.ir.dtypes import DTYPES
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.node import var
from kgen.numerics import balls
from kgen.symbolic.stabilize import stabilize
from kgen.targets.machine import Machine
from kgen.targets.records import TARGETS

A, D = var("a"), var("d")


@pytest.mark.parametrize(
    "written, is_joined",
    [
        (digamma(A + D) - digamma(A), True),
        (D * digamma((A + 1) / 2) / 2 + 1 / A - D * digamma(A / 2) / 2, True),
        (digamma(A + 1) - digamma(A - D), True),
        (digamma(2 * A) - digamma(A), False),
        (digamma(A + D) - 2 * digamma(A), False),
        (1 / digamma(A + D) - 1 / digamma(A), False),
    ],
)
def test_only_differences_are_joined_and_exactly(written, is_joined):
    stable = stabilize(written)
    assert any(node.value is digamma_difference for node in walk([stable])) == is_joined
    with balls.precision(200):
        values = balls.evaluate([written, stable], {"a": [arb(2.7)], "d": [arb(0.4)]})
        assert abs(values[written][0] - values[stable][0]) < 1e-50


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=repr)
def test_the_stated_bounds_hold(dtype):
    rng, record = np.random.default_rng(0), digamma_difference
    a, b = (np.append(10 ** rng.uniform(-6, 12, 300), rng.uniform(0, 9, 300)) for _ in range(2))
    a = np.append(a, [-2.5, 1e-30]).astype(dtype.numpy)
    d = np.append(np.where(rng.random(600) < 0.5, b, a[:600] * rng.uniform(-1, 1, 600)), [4, 1]).astype(
        a.dtype
    )
    with balls.precision(300):
        columns = {"a": list(map(arb, a.tolist())), "d": list(map(arb, d.tolist()))}
        roots = [record(A, D), *record.partials(A, D)]
        values = balls.evaluate(roots, columns)
        wanted, by_a, by_d = (values[root] for root in roots)
        for target in TARGETS.values():
            m, operands = Machine(dtype, target), (var("a", dtype), var("d", dtype))
            y = record.expand(m, *operands)
            bounds = [record.error_scale(m, y, *operands), record.sensitivity[0][0].factor(m, y, *operands)]
            got, scale, condition = evaluate([y, *bounds], {"a": a, "d": d}, target)
            errors = np.array(
                [float(abs(exact - each)) for exact, each in zip(wanted, got.tolist(), strict=True)]
            )
            assert (
                np.isfinite(scale[:600]).all() and (errors[600:] < 8 * dtype.epsilon * abs(got[600:])).all()
            )
            assert (errors <= record.error * dtype.epsilon / 2 * (abs(got) + scale)).all()
        for slopes, x in (by_a, a), (by_d, d):
            ratios = np.array(
                [float(abs(slope / exact)) for slope, exact in zip(slopes, wanted, strict=True)]
            )
            assert (ratios * abs(x) <= condition * 1.0001)[:600].all()
