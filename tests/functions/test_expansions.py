"""Every expansion, on every target and type, against flint."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from flint import arb
from function_samples import NAMES, columns, exact, expected, ulp_errors, variables

from kgen import functions as fn
from kgen.ir.dtypes import DTYPES
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.node import var
from kgen.ir.ranges import Range
from kgen.numerics.balls import precision
from kgen.numerics.pairs import midpoint
from kgen.targets.machine import Machine
from kgen.targets.records import TARGETS

INF, NAN = math.inf, math.nan
each_function = pytest.mark.parametrize("function", [f for f in fn.FUNCTIONS.values() if f.arity], ids=repr)
each_dtype = pytest.mark.parametrize("dtype", DTYPES.values(), ids=repr)

# Formulas are composed of these, so they are held well inside the contract's 4 ULP.
TIGHTER = {"exp": 1.5, "expm1": 2, "log": 2, "log1p": 2, "sin": 2, "cos": 2, "erf": 1.5, "sqrt": 0.5}
TIGHTER |= dict.fromkeys(["floor", "ceil", "trunc", "round", "sign", "copysign"], 0) | {"mod": 0.5}


def machines(dtype, **settings):
    return [Machine(dtype, target, **settings) for target in TARGETS.values()]


def run(m, function, *inputs):
    node = function.expand(m, *variables(function, m.dtype))
    assert all(m.target.has(step.op) for step in walk([node]))
    return evaluate([node], dict(zip(NAMES, inputs, strict=False)), m.target)[0]


def assert_within(bound, errors, inputs, m):
    worst = errors.argmax()
    assert errors[worst] <= bound, f"{errors[worst]} at {[c[worst] for c in inputs]} on {m.target}"


@each_function
@each_dtype
def test_error_in_plain_ulp(function, dtype):
    inputs, (high, low) = columns(function, dtype), expected(function, dtype)
    assert np.isfinite(high).mean() > 0.15
    for m in machines(dtype) + machines(dtype, latency=True):
        errors = ulp_errors(run(m, function, *inputs), high, low)
        assert_within(TIGHTER.get(function.name, 3.5), errors, inputs, m)


@each_function
@each_dtype
def test_relaxed_error_is_small_beside_the_rounding_of_the_argument(function, dtype):
    inputs, (high, low) = columns(function, dtype), expected(function, dtype)
    with np.errstate(all="ignore"):
        neighbour = exact(function, [np.nextafter(inputs[0], INF), *inputs[1:]])[0]
        units = np.fmax(1, abs(neighbour - high) / np.spacing(abs(high.astype(dtype.numpy))))
        for m in machines(dtype, relaxed=True):
            errors = ulp_errors(run(m, function, *inputs), high, low)
            assert_within(3.5, np.where(np.isinf(units), 0, errors / units), inputs, m)


@pytest.mark.parametrize("function", [f for f in fn.FUNCTIONS.values() if f.arity == 1], ids=repr)
@each_dtype
def test_a_known_range_costs_no_accuracy_and_hides_no_nan(function, dtype):
    [x], (high, low) = columns(function, dtype), expected(function, dtype)
    spans = [(0, INF), (-INF, 0), (0, 1), (-0.75, 0.75), (1, INF), (-5, 5), (-80, 88), (-700, -2), (-1, 1e6)]
    for span, target in itertools.product(spans, TARGETS.values()):
        m = Machine(dtype, target, ranges={var("x", dtype): Range(*span)})
        inside = (span[0] <= x) & (x <= span[1])
        got = run(m, function, np.append(x[inside], NAN))
        assert np.isnan(got[-1])
        assert_within(3.5, ulp_errors(got[:-1], high[inside], low[inside]), [x[inside]], m)


@each_function
@each_dtype
def test_results_lie_in_the_records_range(function, dtype):
    inputs = columns(function, dtype)
    widest = function.range(*[Range()] * function.arity)
    for m in machines(dtype):
        got = run(m, function, *inputs).astype(float)
        assert not ((got < widest.low) | (got > widest.high)).any()


NUMPY = {
    "coth": lambda x: 1 / np.tanh(x),
    "sech": lambda x: 1 / np.cosh(x),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "power": lambda x, p: np.where((x < 0) & (np.floor(p) < p), NAN, np.power(x, p)),
}


@each_function
@each_dtype
def test_special_values_agree_with_numpy_but_never_hide_a_nan(function, dtype):
    special = [0, 0.5, 1, 2, 3, INF, -0.5, -1, -2, -3, -INF, NAN]
    special += [dtype.max, -dtype.max, -dtype.tiny] if function.arity == 1 else [-0.0] * function.jumps
    inputs = np.array(list(itertools.product(special, repeat=function.arity)), float).T
    with np.errstate(all="ignore"):
        wanted = (NUMPY.get(function.name) or getattr(np, function.name))(*inputs).astype(dtype.numpy)
    wanted[np.isnan(inputs).any(axis=0)] = NAN
    for m in machines(dtype) + machines(dtype, relaxed=True):
        np.testing.assert_allclose(run(m, function, *inputs), wanted, rtol=5 * dtype.epsilon, atol=0)


@each_dtype
def test_whole_answers_are_exact(dtype):
    k = np.arange(11.0)
    cases = [
        (fn.log10, [10**k], k),
        (fn.log2, [2**k], k),
        (fn.exp2, [k], 2**k),
        (fn.cbrt, [-(k**3)], -k),
        (fn.power, [k, 3], k**3),
        (fn.power, [-2, k], (-2) ** k),
        (fn.power, [10, k], 10**k),
        (fn.hypot, [3 * k, 4 * k], 5 * k),
        *[(function, [0], 1) for function in (fn.exp, fn.cos, fn.cosh, fn.sech, fn.erfc)],
        (fn.sigmoid, [0], 0.5),
        (fn.sin, [np.pi / 2], 1),
    ]
    for m, (function, inputs, wanted) in itertools.product(machines(dtype), cases):
        np.testing.assert_array_equal(run(m, function, *inputs), wanted, f"{function} on {m.target}")


@each_dtype
@pytest.mark.parametrize("p", [0.3, -1.25, 2.2, -37, 50, 101.5])
def test_a_constant_exponent(dtype, p):
    [x] = columns(fn.log, dtype)
    high, low = exact(fn.power, [x, np.full_like(x, p)])
    for m in machines(dtype):
        [got] = evaluate([fn.power.expand(m, var("x", dtype), m.const(p))], {"x": x}, m.target)
        assert_within(3, ulp_errors(got, high, low), [x], m)
        assert np.isnan(got[x < 0]).all() == bool(p % 1)


@each_dtype
def test_a_remainder_of_any_size_stays_within_the_period(dtype):
    x, y = columns(fn.hypot, dtype)
    for m in machines(dtype):
        share = run(m, fn.mod, x[y != 0], y[y != 0]) / y[y != 0].astype(float)
        assert ((share >= 0) & (share <= 1)).all()


def nearest_to_a_quarter_turn(dtype):
    """For each exponent, by continued fractions."""
    with precision(3 * dtype.bias):
        per_radian = midpoint(2 / arb.pi())
    for exponent in range(-dtype.fraction_bits, dtype.bias - dtype.fraction_bits + 1):
        turns = per_radian * Fraction(2) ** exponent
        yield math.ldexp(turns.limit_denominator(2 ** (dtype.fraction_bits + 1)).denominator, exponent)


@each_dtype
@pytest.mark.parametrize("function", [fn.sin, fn.cos], ids=repr)
def test_huge_angles_beside_a_root(function, dtype):
    x = np.array([side * x for x in nearest_to_a_quarter_turn(dtype) for side in (1, -1)], dtype.numpy)
    high, low = exact(function, [x])
    assert abs(high).min() < dtype.epsilon / 16
    for m in machines(dtype):
        assert_within(2, ulp_errors(run(m, function, x), high, low), [x], m)


@each_dtype
def test_related_functions_share_their_work(dtype):
    for m in machines(dtype):
        x = var("x", dtype)
        sigmoid, sine = fn.sigmoid.expand(m, x), fn.sin.expand(m, x)
        assert len(walk([sigmoid, fn.sigmoid.expand(m, -x)])) <= len(walk([sigmoid])) + 3
        rising, falling = (fn.sigmoid.expand(m, factor * x) for factor in (1.7, -1.7))
        assert len(walk([rising, falling])) <= len(walk([rising])) + 3
        assert len(walk([sine, fn.cos.expand(m, x)])) <= len(walk([sine])) + 8
