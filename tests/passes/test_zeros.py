"""Results where operands are exactly 0 are found when compiling, are right, and need no queue."""

import math

import numpy as np
import pytest

import kgen
from kgen import erf, exp, log, sqrt
from kgen.ir.dtypes import DTYPES
from kgen.ir.evaluate import evaluate
from kgen.passes.pipeline import guard_of, lower

INF, NAN = math.inf, math.nan


def call_option(spot, strike, time, sigma):
    d = (log(spot / strike) + (0.05 + sigma * sigma / 2) * time) / (sigma * sqrt(time))
    cdf = [(1 + erf(z / math.sqrt(2))) / 2 for z in (d, d - sigma * sqrt(time))]
    return spot * cdf[0] - strike * exp(-0.05 * time) * cdf[1]


def hill(x, half, n):
    return x**n / (half**n + x**n)


def results(formula, point, dtype="float64"):
    """The value and the slopes, and whether any of them needs wide balls."""
    f = kgen.activation(formula)
    request = f.request(None, DTYPES[dtype], "avx2", ((), *((name,) for name in f.operands)))
    columns = {name: np.array([x], dtype) for name, x in zip(f.operands, point, strict=True)}
    roots = [*lower(request)[0].outputs, guard_of(request).paths["wide balls"]]
    with np.errstate(all="ignore"):
        *found, is_slow = (y[0] for y in evaluate(roots, columns, request.target))
    return found, is_slow


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("formula", "point", "expected"),
    [
        (call_option, (110, 100, 0, 0.25), (10, 1, -1, 5, 0)),
        (call_option, (90, 100, -0.0, 0.25), (0, 0, 0, 0, 0)),
        (hill, (0, 2, 3), (0, 0, 0, 0)),
        (hill, (0, 2, 0.5), (0, INF, 0, 0)),
        (lambda x, k: (x**k - 1) / k, (0, 2), (-0.5, 0, 0.25)),
        (lambda x, k: (x**k - 1) / k, (0, -2), (-INF, INF, INF)),
        (lambda x, y: (x - y) / (log(x) - log(y)), (0, 3), (0, INF, 0)),
        (lambda x, y: y * x**x, (0, 2), (2, -INF, 1)),
        (lambda x, y: exp(-log(x) / (x * y)), (0, -1), (0, 0, 0)),
        (lambda w, u: log(kgen.sigmoid(u + w) - kgen.sigmoid(u)), (0, 1), (-INF, INF, -0.4621172)),
        # A pole that the formula absorbs: the zero's sign picks the side, for the slopes too.
        (call_option, (110, 100, 2, 0), (19.516258, 1, -0.9048374, 4.524187, 0)),
        (lambda nu, t: nu**3 / (exp(nu / t) - 1), (2, 0), (0, 0, 0)),
        (lambda nu, t: nu**3 / (exp(nu / t) - 1), (2, -0.0), (-8, -12, 0)),
        (lambda x, s: exp(-x) * kgen.erfc(-x / s), (1, 0), (0.7357589, -0.7357589, 0)),
        (lambda x, y: kgen.sin(sqrt(x * x + y * y)) / sqrt(x * x + y * y), (0, 0), (1, 0, 0)),
        (lambda x, y: sqrt(x * x + y * y), (0, 0), (0, 0, 0)),
    ],
)
def test_a_limit_needs_no_wide_balls(formula, point, expected, dtype):
    found, is_slow = results(formula, point, dtype)
    assert found == pytest.approx(expected, rel=1e-6) and not is_slow


@pytest.mark.parametrize(
    ("formula", "point", "value"),
    [
        (lambda x, y: kgen.where(x > 0, y * log(x), 7), (0, 1), 7),
        (lambda x, y: kgen.where(x > 0, x * log(x * y), NAN), (0, 1), NAN),
        (lambda x, y: y * abs(x) / x, (0, 1), NAN),
        (lambda x, y: x * log(x) * log(y), (0, -1), NAN),
        (lambda x, y: x / y, (0, 0), NAN),
        (lambda x, y: x**y, (0, 0), 1),
        (lambda x, y: kgen.floor(y - sqrt(x)) + x * log(x), (0, 2.5), 2),
        (hill, (0, 2, NAN), NAN),
        (lambda x, y: 1 / (kgen.tanh(kgen.asin(y) + x) - kgen.tanh(kgen.asin(y))), (0, 2), NAN),
        (lambda x, y: x * y / (x * x + y * y), (0, 0), NAN),
        (lambda x, y: x * kgen.tanh(x * sqrt(y)), (0, -1), NAN),
        (lambda x, y, z: x * kgen.tanh(x) * y / z, (0, 1, 0), NAN),
    ],
)
def test_no_limit_takes_the_place_of_another_meaning(formula, point, value):
    assert kgen.activation(formula)(*map(float, point)) == pytest.approx(value, nan_ok=True)


def test_a_side_that_cannot_be_settled_is_not_passed_over():
    """From above it is a normal density, and from below it diverges."""
    f = kgen.activation(
        lambda x, tau: exp(1 / (2 * tau**2) - x / tau) * kgen.erfc((1 / tau - x) / sqrt(2)) / tau
    )
    assert math.isnan(f(1.0, 0.0))


def test_a_limit_with_an_unbounded_error_compiles():
    f = kgen.activation(lambda x, y: kgen.tan(y) / kgen.tanh(y) / (sqrt(x) / x))
    assert f.diff("x")(4.0, 0.0) == pytest.approx(0.25) and f(4.0, 0.0) == pytest.approx(2)


def test_a_limit_at_the_edge_of_a_domain_that_a_far_tail_bounds():
    f = kgen.activation(
        lambda mu, s: log(
            mu * (1 + erf(mu / s / math.sqrt(2))) / 2 + s * exp(-((mu / s) ** 2) / 2) / sqrt(2 * math.pi)
        )
    )
    assert f(2.0, 0.0) == pytest.approx(math.log(2)) and f.grad(2.0, 0.0) == pytest.approx(0.5)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_slope_that_cancels_at_a_jump_leaves_the_others_on_their_side(dtype):
    found, _ = results(lambda x, s, t: exp(-x / t) / t * kgen.erfc(-x / s), (1, 0, 1), dtype)
    assert found == pytest.approx([2 / math.e, -2 / math.e, 0, 0], rel=1e-6, abs=1e-30)


SHORTCUTS = [hill, lambda x, t: x**3 / (exp(x / t) - 1), lambda x, a, b: a * x * kgen.sigmoid(b * x) + x * b]


def with_zeros_and_nans(count, dtype):
    rng = np.random.default_rng(count)
    kinds = rng.choice([1, 0, NAN, 40], (count, 3001), p=[0.6, 0.3, 0.05, 0.05])
    return list((rng.uniform(0.3, 3, kinds.shape) * kinds).astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("formula", SHORTCUTS)
def test_a_shortcut_gives_the_bits_of_a_lone_element(formula, dtype):
    f = kgen.activation(formula)
    xs = with_zeros_and_nans(len(f.operands), dtype)
    assert "auto shortcut(" in f.source(dtype=dtype)
    alone = np.concatenate([f(*(x[k : k + 1] for x in xs)) for k in range(3001)])
    np.testing.assert_array_equal(f(*xs), alone)
    slopes = [f.vjp(np.ones(1, dtype), *(x[k : k + 1] for x in xs)) for k in range(3001)]
    np.testing.assert_array_equal(f.vjp(np.ones(3001, dtype), *xs), np.hstack(slopes))
    np.testing.assert_array_equal(f(*xs, out=xs[0]), alone)


def test_a_shortcut_is_summed_once_with_its_slopes():
    f = kgen.activation(lambda a, x, y: a * x * log(x) + y * exp(-a * y))
    x, y = np.nan_to_num(with_zeros_and_nans(2, "float64"))
    value, slope = f.objective("a")(np.array([0.7]), x, y)
    assert value == pytest.approx(f(0.7, x, y).sum()) and slope == pytest.approx([f.grad(0.7, x, y).sum()])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("formula", "point", "value", "slope"),
    [
        (lambda r, n: r / (1 - (1 + r) ** -n), (0, 20), 0.05, 0.525),
        (lambda x, y: y / log(x) + y / (1 - x), (1, 2), 1, -1 / 6),
        (lambda x, y: exp(y / log(x * y) + y / (1 - x * y)), (0.5, 2), math.e, -math.e / 3),
        (lambda x, y: 1 / (x - y) ** 2 + 1 / log(x / y) ** 2, (2, 2), INF, INF),
    ],
)
def test_two_poles_cancel_whatever_the_signs_of_their_zeros(formula, point, value, slope, dtype):
    got = kgen.activation(formula).value_and_grad(*(np.array([x], dtype) for x in point))
    assert [got[0][0], abs(got[1][0])] == pytest.approx([value, abs(slope)], rel=1e-5)


def test_an_origin_with_no_limit_is_nan_at_once():
    f, zeros = kgen.activation(lambda x, y: (x - y) / (x + y)), np.zeros(3)
    assert np.isnan([f(zeros, zeros), *f.vjp(zeros + 1, zeros, zeros)]).all()
    assert "100.000% are rerun in a shortcut" in f.explain(zeros, zeros)


def test_a_shortcut_for_the_value_alone_leaves_the_slope_as_it_is():
    f, x, y = kgen.activation(lambda x, y: kgen.sign(x * y) * x), np.zeros(2), np.array([1.0, -1])
    assert np.array_equal(f.value_and_grad(x, y), [f(x, y), f.grad(x, y)])
