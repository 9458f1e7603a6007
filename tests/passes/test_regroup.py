"""Regrouping keeps a formula's meaning, and finds what cancels in the chain rule's sums."""

import math
import random

import pytest
from flint import arb
from fuzz import several

import kgen
from kgen.ir.dtypes import FLOAT64
from kgen.ir.graph import walk
from kgen.ir.ops import Op
from kgen.numerics import balls
from kgen.symbolic.regroup import regrouped
from kgen.symbolic.spellings import Spellings


def slopes(function):
    f = kgen.activation(function)
    (formula,) = f.request().formulas
    return f.operands, [Spellings.of(formula, [name], (), FLOAT64, False).quick for name in f.operands]


def cdf(z):
    return (1 + kgen.erf(z / math.sqrt(2))) / 2


def black_scholes(spot, strike, time, sigma):
    d1 = (kgen.log(spot / strike) + (0.03 + sigma * sigma / 2) * time) / (sigma * kgen.sqrt(time))
    return spot * cdf(d1) - strike * kgen.exp(-0.03 * time) * cdf(d1 - sigma * kgen.sqrt(time))


def expected_improvement(mu, sigma):
    return mu * cdf(mu / sigma) + sigma * kgen.exp(-((mu / sigma) ** 2) / 2) / math.sqrt(2 * math.pi)


def test_regrouped_slopes_are_equal():
    drawn = [eval(several.formula(random.Random(seed)), {"m": several.WORDS}) for seed in range(60)]
    changed = compared = 0
    for function in [black_scholes, expected_improvement, *drawn]:
        names, before = slopes(function)
        after = regrouped(before, [], names[0])
        draw = random.Random(0)
        points = {name: [arb(draw.uniform(-1, 2)) for _ in range(4)] for name in names}
        with balls.precision(200):
            values = balls.evaluate([*before, *after], points)
        pairs = [
            pair
            for a, b in zip(before, after, strict=True)
            if a is not b
            for pair in zip(values[a], values[b], strict=True)
        ]
        assert all(a.overlaps(b) for a, b in pairs)
        changed, compared = (
            changed + bool(pairs),
            compared + sum(a.rel_accuracy_bits() > 100 for a, _ in pairs),
        )
    assert changed > 20 and compared > 100


@pytest.mark.parametrize("function", [black_scholes, expected_improvement])
def test_densities_cancel_in_the_first_slope(function):
    names, before = slopes(function)
    calls = {node.value.name for node in walk(regrouped(before, [], names[0])[:1]) if node.op is Op.CALL}
    assert "erfc" in calls and "exp" not in calls


def test_a_censored_likelihood_has_its_cumulative_hazard_once():
    f = kgen.activation(lambda t, seen, k: seen * (kgen.log(k * t) - kgen.exp(t)) - (1 - seen) * kgen.exp(t))
    (formula,) = regrouped(f.request().formulas, [], "t")
    assert sum(node.op in (Op.ADD, Op.SUB) for node in walk([formula])) == 1
    assert f(2.0, 0.5, 3.0) == pytest.approx(math.log(6) / 2 - math.exp(2))


def test_the_slope_of_a_logarithm_does_not_cancel_where_one_term_of_its_sum_leads():
    f = kgen.activation(lambda mu, sigma: kgen.log(expected_improvement(mu, sigma)))
    g = kgen.activation(lambda mu, sigma: kgen.log(sigma * expected_improvement(mu / sigma, 1)))
    for each in f, g:
        assert each.diff("sigma")(20.0, 1.0) == pytest.approx(
            math.exp(-200) / math.sqrt(2 * math.pi) / 20, abs=0, rel=1e-9
        )
        assert "100.000% take the fast path" in each.diff("sigma").explain(20.0, 1.0)
