"""Double-word arithmetic and the functions on it, against flint."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from flint import arb
from function_samples import columns

from kgen import functions as fn
from kgen.ir.dtypes import FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.ir.node import var
from kgen.numerics.balls import precision
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine
from kgen.targets.records import TARGETS

pytestmark = pytest.mark.parametrize("target", TARGETS.values(), ids=repr)
each_function = pytest.mark.parametrize(
    "function", [f for f in fn.FUNCTIONS.values() if f.expand_pair and f.arity], ids=repr
)
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv]
SPECIAL = [0, 1, -1, -3, 1e308, -1e308, math.inf, -math.inf, math.nan]


def run(target, operation, *operands):
    """`operation` on (high, low) arrays."""
    m = Machine(FLOAT64, target)
    names = [(f"high{i}", f"low{i}") for i in range(len(operands))]
    result = operation(*[Pair(m, var(high, FLOAT64), var(low, FLOAT64)) for high, low in names])
    inputs = dict(zip(itertools.chain(*names), itertools.chain(*operands), strict=True))
    return evaluate([result.high, result.low] if isinstance(result, Pair) else [result], inputs, target)


def with_low_part(high):
    return high, high * np.random.default_rng(len(high)).uniform(-(2.0**-54), 2.0**-54, len(high))


def balls(pair):
    return [arb(high) + low for high, low in zip(*(part.tolist() for part in pair), strict=True)]


@pytest.mark.parametrize("operation", ARITHMETIC)
def test_arithmetic_keeps_a_hundred_bits(target, operation):
    rng = np.random.default_rng(0)
    a, b = (with_low_part(rng.normal(size=300) * 10 ** rng.uniform(-9, 9, 300)) for _ in range(2))
    with precision(300):
        for got, x, y in zip(balls(run(target, operation, a, b)), balls(a), balls(b), strict=True):
            assert abs(got / operation(x, y) - 1) < 2.0**-100


@pytest.mark.parametrize("operation", [*ARITHMETIC, operator.lt, operator.le, operator.gt, operator.ge])
def test_special_values_behave_as_plain_floats(target, operation):
    a, b = np.array(list(itertools.product(SPECIAL, repeat=2))).T
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(target, operation, (a, a * 0), (b, b * 0))[0], operation(a, b))


def test_precision_survives_an_overflow_on_the_way(target):
    [high, _] = run(target, lambda x: (1 / (x * x) + Fraction(1, 3) + 1e-20) - Fraction(1, 3), (1e200, 0))
    assert high == pytest.approx(1e-20, rel=1e-11, abs=0)


def test_comparisons_and_abs_see_the_low_part(target):
    x = (-np.ones(3), np.array([-1e-20, 0, 1e-20]))
    assert run(target, lambda x: x < -1, x)[0].tolist() == [True, False, False]
    assert run(target, lambda x: abs(x) <= 1, x)[0].tolist() == [False, True, True]
    assert run(target, lambda x: x.equal(-1), x)[0].tolist() == [False, True, False]


@each_function
def test_functions_keep_about_a_hundred_bits(target, function):
    [high] = columns(function, FLOAT64, count=40)
    x = with_low_part(high[(abs(high) > 1e-280) & (abs(high) < (2.0**45 if function.periodic else 1e300))])
    got = run(target, lambda x: function.expand_pair(x.m, x), x)
    compared = 0
    with precision(300):
        for result, point in zip(balls(got), balls(x), strict=True):
            wanted = function.exact(point)
            if abs(wanted) > 1e-280 and abs(wanted) < 1e300:
                # The argument is itself good to 106 bits only.
                shift = abs(function.exact(point * (1 + arb(2) ** -101)) - wanted)
                assert abs(result - wanted) < abs(wanted) * 2.0**-96 + shift, point
                compared += 1
    assert compared > 100


@each_function
def test_functions_of_special_values_agree_with_the_plain_expansion(target, function):
    x = np.array([*SPECIAL, 5e-324, 709.7, 710, -740, 1e20])
    [plain] = evaluate([function.expand(Machine(FLOAT64, target), var("x", FLOAT64))], {"x": x}, target)
    got = run(target, lambda x: function.expand_pair(x.m, x), (x, np.where(np.isfinite(x), 0, math.nan)))[0]
    np.testing.assert_allclose(got, plain, rtol=1e-15, atol=5e-324)
