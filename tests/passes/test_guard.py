"""Formulas of several operands, at the inputs where step-by-step evaluation goes wrong."""

import math
import pickle
from fractions import Fraction
from math import acos, asinh, cos, cosh, erf, exp, log, sin, sinh, sqrt, tanh

import numpy as np
import pytest
from fuzz import duals, several

import kgen
from kgen.ir.dtypes import DTYPES
from kgen.ir.evaluate import evaluate, without_last_resort
from kgen.runtime.lowering import lowered

pytestmark = pytest.mark.filterwarnings("error")
INF, NAN = math.inf, math.nan
LATITUDE = 0.9379669710835215


def cdf(z):
    return (1 + erf(z / sqrt(2))) / 2


def rodrigues(x, y, z):
    r = sqrt(x * x + y * y + z * z)
    return z * sin(r) / r


def black_scholes(spot, strike, time):
    d = (log(spot / strike) + 0.05 * time) / (0.2 * sqrt(time))
    return spot * cdf(d) - strike * exp(-0.03 * time) * cdf(d - 0.2 * sqrt(time))


def needs_flint(x, y):
    """Two hundred bits cancel."""
    return (cosh(x * y) ** 2 - sinh(x * y) ** 2 - 1) * 1e60 + y


def arrays(point, dtype):
    return [np.array([x], dtype) for x in point]


def close(expected, dtype):
    return pytest.approx(expected, rel=2e-5 if dtype == "float32" else 1e-8, abs=0, nan_ok=True)


@pytest.mark.parametrize(
    ("formula", "dtype", "point", "value", "slope"),
    [
        (lambda x, y: x**y * exp(-x), "float32", (90, 20), 0.9962006, -0.7748227),
        (lambda p, n: (1 - p) ** n, "float64", (1e-17, 3e17), exp(-3), -3e17 * exp(-3)),
        (lambda p, n: (1 - p) ** n, "float64", (1e-20, 6e23), 0, 0),
        (lambda a, b: log(cdf(b) - cdf(a)), "float64", (40, 41), -804.608442, -40.0249688),
        (lambda x, b: log(cdf(b * x)), "float64", (-50, 1), -1254.83136, 50.019984),
        (lambda x, y: log(x + y) - log(x), "float32", (1e15, 1), 1e-15, -1e-30),
        (lambda x, y: asinh(x * y), "float32", (1e30, 1e30), 138.84825, 1e-30),
        (needs_flint, "float64", (1, 2), 2, 0),
        (lambda x, y: x % y, "float32", (1e25, 3), 2, 1),
        (lambda x, y: 1 if x + y < x else 2, "float32", (1, -1e-30), 1, 0),
        (lambda x, y: tanh(x + exp(y)) - tanh(x), "float64", (1, 1e6), 1 - tanh(1), tanh(1) ** 2 - 1),
        # What the operands add to the unit overflows, and must not excuse a cancellation.
        (
            lambda y, x: (y - sin(y)) * log(2 + cosh(x)),
            "float64",
            (1e-6, 709),
            1.18051142e-16,
            3.54153426e-10,
        ),
        (
            lambda z, x, y, a, b: (x - y) * a / b + (cosh(z) * cosh(z) - sinh(z) * sinh(z)) * z,
            "float64",
            (29.5, 1e9, 1e9, 1e300, 1e300),
            29.5,
            1,
        ),
        # Limits, also at the edge of the domain.
        (lambda a, b, c: (-b + sqrt(b * b - 4 * a * c)) / (2 * a), "float64", (0, 2, 3), -1.5, -1.125),
        (black_scholes, "float64", (110, 100, 0), 10, 1),
        (lambda z, x, y: rodrigues(x, y, z), "float64", (0, 0, 0), 0, 1),
        (lambda x, y: x * log(x * y), "float32", (0, 2), 0, -INF),
        (lambda x, y: log(exp(x) + y), "float64", (-INF, 2), log(2), 0),
        # Only the slope depends on the direction, and then the value too.
        (
            lambda a, b, t: acos(sin(a) * sin(b) + cos(a) * cos(b) * cos(t)),
            "float64",
            (LATITUDE,) * 2 + (0,),
            0,
            0,
        ),
        (lambda x, y, u, v: sqrt((x - u) ** 2 + (y - v) ** 2), "float32", (1, 2, 1, 2), 0, 0),
        (lambda x, y: x * y / (x * x + y * y), "float64", (0, 0), NAN, NAN),
        (lambda x, y: x / (y - 1), "float64", (0, 1), NAN, INF),
        (lambda x, y: y * abs(x) / x, "float32", (0, 2), NAN, 0),
        (lambda x, y: x / (x + y) if x >= 0 and y >= 0 else NAN, "float64", (0, 0), NAN, NAN),
        (lambda p, q: (1 - p) * log(1 - p) + q * log(q), "float64", (1, 0), 0, INF),
        (lambda x, a: x**a * log(x), "float64", (0, 1e-5), 0, -INF),
        # The arm that holds at the point is the one whose limit counts.
        (lambda p, y: p * log(p) if y == 1 else 5 + p, "float32", (0, 1), 0, -INF),
        (lambda z, x: (0 if x == 1 else (x * x - 1) / (x - 1)) + exp(z) - cos(z), "float32", (0, 1), 0, 1),
        (lambda x, y: y if x + 1 > 1 else -y, "float32", (1e-9, 2), 2, 0),
        # Powers of zero and of negative numbers, and the domain that a rewrite would widen.
        (lambda x, y: (x**y - 1) / y, "float64", (-2, 3), -3, 4),
        (lambda x, y: (x**y - 1) / y, "float64", (0, 2), -0.5, 0),
        (lambda x, y: (x**y - 1) / y, "float64", (-2, 0.5), NAN, NAN),
        (lambda x, y: log(x) - log(y), "float32", (-1, -2), NAN, NAN),
    ],
)
def test_right_values(formula, dtype, point, value, slope):
    got = kgen.activation(formula).value_and_grad(*arrays(point, dtype))
    assert np.concatenate(got).tolist() == close([value, slope], dtype)


@pytest.mark.parametrize(
    "function",
    [lambda u: 3 * u - 1 - log(3 * u), lambda u: tanh(3 * u - 1) * erf(3 * u - 1)],
)
def test_a_rounded_argument_beside_a_double_root(function):
    x, y = arrays((0.81587297, 0.40856034), "float32")
    assert abs(3 * x.item() * y.item() - 1) < 1e-13  # the unit is below 1e-19
    assert kgen.activation(lambda x, y: function(x * y))(x, y) == pytest.approx(0, abs=1e-18)


def test_a_constant_slope_has_the_domain_of_a_power():
    slope = kgen.activation(lambda z, x, p: z + x**p).grad(
        1.0, np.array([-2.0, -2, 2]), np.array([2, 0.5, 2])
    )
    np.testing.assert_array_equal(slope, [1, NAN, 1])


@pytest.mark.parametrize("dtype", DTYPES)
def test_steps_are_exact_where_their_argument_is(dtype):
    def steps(x, y):
        return x // y, kgen.trunc(x / y), math.ceil(x / y), round(x / y), *divmod(x, y), (x / y) // 0.1

    x, y = (grid.ravel().astype(dtype) for grid in np.mgrid[-120:120, 1:100])
    wanted = [x // y, np.trunc(x / y), np.ceil(x / y), np.round(x / y), *divmod(x, y), 10 * x // y]
    np.testing.assert_array_equal(kgen.activation(steps)(x, y), wanted)
    x, y = np.meshgrid(np.array([-1, 0, 1], dtype), np.array([-np.inf, np.inf], dtype))
    np.testing.assert_array_equal(kgen.activation(steps)(x, y)[0], x // y)


@pytest.mark.parametrize("target", ["avx512", "portable"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_remainder_is_exact_for_any_quotient(dtype, target):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    x, y = (2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 1, (2, 300))).astype(dtype)
    kernel, _ = lowered(kgen.activation(lambda x, y: x % y).request(dtype=DTYPES[dtype], target=target))
    exact = [float(Fraction(float(a)) % Fraction(float(b))) for a, b in zip(x, y, strict=True)]
    np.testing.assert_array_equal(evaluate(kernel.outputs, {"x": x, "y": y}, kernel.target)[0], exact)


def test_well_known_constants_mean_themselves():
    def times(factor):
        return lambda x: x * factor

    spellings = [math.pi / 2, 1 / sqrt(2), sqrt(2 / math.pi), 3 * sqrt(math.pi), 0.7853981633974]
    shown = [str(kgen.activation(times(k)).expr) for k in spellings]
    assert ["pi" in text or "sqrt" in text for text in shown] == [True] * 4 + [False]
    tail = kgen.activation(lambda x, y: y * cdf(x) * exp(x * x / 2))(-1e5, 1.0)
    assert tail == pytest.approx((1e-5 - 1e-15) / sqrt(2 * math.pi), rel=1e-12, abs=0)


def test_every_route_has_the_last_resort_and_the_same_bits():
    jax, torch = pytest.importorskip("jax"), pytest.importorskip("torch")
    f, rng = kgen.activation(needs_flint), np.random.default_rng(0)
    x, y = rng.uniform(1, 2, (2, 70)).astype("float32")
    in_place = x.copy()
    routes = [
        f(x, y),
        f(in_place, y, out=in_place),
        f.ufunc(x, y),
        f.value_and_grad(x, y)[0],
        [f.cfunc("float32")(*point) for point in zip(x, y, strict=True)],
        f(torch.tensor(x), torch.tensor(y)),
        jax.jit(f)(x, y),
    ]
    np.testing.assert_array_equal(routes, [y] * len(routes))


def test_the_last_resort_runs_on_worker_threads():
    f, x = kgen.activation(needs_flint), np.zeros(1 << 19, "float32")
    x[::20_000] = 1
    before = kgen.get_num_threads()
    kgen.set_num_threads(2)
    try:
        assert (f(x, np.float32(2)) == 2).all()
    finally:
        kgen.set_num_threads(before)


def test_bits_depend_on_the_operands_alone():
    f = kgen.activation(lambda x, y: x**y * exp(-x))
    x, y = several.inputs(2, "float32", 1500, np.random.default_rng(0))
    order, (kernel, _) = np.random.default_rng(1).permutation(len(x)), lowered(f.request())
    np.testing.assert_array_equal(f(x[order], y[order]), f(x, y)[order])
    np.testing.assert_array_equal(f.value_and_grad(x, y)[0], f(x, y))
    np.testing.assert_array_equal(evaluate(kernel.outputs, {"x": x, "y": y}, kernel.target)[0], f(x, y))


@pytest.mark.parametrize("target", ["avx512", "portable"])
@pytest.mark.parametrize(
    ("formula", "point", "value"),
    [
        (lambda x, y: log(x * y) + y, (-1, 2), NAN),
        (lambda x, y: log(x * y) + y, (NAN, 2), NAN),
        (lambda x, y: (sin(x) - sin(y)) / (x - y), (1, 1), cos(1)),
        (lambda x, y: x * log(x * y), (0, 2), 0),
        (lambda x, y: log(cdf(x * y)), (-1e3, 1), -500007.8266948),
    ],
)
def test_real_data_stops_short_of_the_last_resort(formula, point, value, target):
    kernel, _ = lowered(kgen.activation(formula).request(dtype=DTYPES["float64"], target=target))
    with without_last_resort() as left_open:
        [got] = evaluate(kernel.outputs, dict(zip("xy", point, strict=True)), kernel.target)
    assert (got, sum(left_open)) == (close(value, "float64"), 0)


def test_explain_says_which_paths_the_data_takes():
    f = kgen.activation(needs_flint)
    shares = f.explain(np.array([0.0, 0, 0, 1]), 2.0).split("\n\n")[0]
    assert "25.000% reach the last resort" in shares and "float64" in shares
    assert "100.000% take the fast path" in kgen.activation(lambda x, y: x * exp(y)).explain(np.ones(9), 2.0)


def test_within_and_restrict_pickle_and_hold():
    f = pickle.loads(pickle.dumps(kgen.activation(lambda p, n: n * log(p)).restrict(p=(0, 1)).within(8)))
    value, slope = f.value_and_grad(np.array([0.5, 1, 1.5]), 2.0)
    assert (value.tolist(), slope.tolist()) == (
        close([-log(4), 0, NAN], "float64"),
        close([4, 2, NAN], "float64"),
    )
    assert f.units == (8, 8) and kgen.activations.swiglu.units == (4, 8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.within(3), "from 4 upwards"),
        (lambda f: f.within(8, float64=NAN), "from 4 upwards"),
        (lambda f: f.restrict(x=(2, 1)), "the lower one first"),
        (lambda f: f.restrict(x=1), "two numbers"),
        (lambda f: f.restrict(z=(0, 1)), "z"),
    ],
)
def test_bad_settings_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        change(kgen.activation(lambda x, y: x * y))


def test_an_export_warns_where_it_would_need_the_last_resort(tmp_path):
    f = kgen.activation(needs_flint)
    settings = {"name": "acts", "targets": ["portable"], "dtypes": ["float64"], "grad": False}
    with pytest.warns(
        kgen.AccuracyWarning, match=r"needs_flint\(x, y\).*at x = .*, y = .* is .*, not .*restrict"
    ):
        kgen.export([f], tmp_path, **settings)
    assert "misses the accuracy contract" in (tmp_path / "acts.h").read_text()
    kgen.export([f.restrict(x=(0, 0))], tmp_path, **settings)
    assert "misses" not in (tmp_path / "acts.h").read_text()


@pytest.mark.parametrize("seed", range(1000, 1008))
def test_random_formulas_keep_the_contract(seed):
    misses, judged = several.trial(seed, count=60)
    assert judged > 20 and not misses


def test_the_fuzzer_sees_a_naive_evaluation_fail():
    x, y = np.float32(1e6), np.float32(1e-3)
    assert duals.error(lambda x, y: (x + y) - x, (x, y), (), (x + y) - x) > 64


def test_a_tail_that_underflows_needs_no_wide_balls():
    f = kgen.activation(lambda x, a, b: x * kgen.erf(a * kgen.exp(b * x))).diff("b")
    lines = f.explain(np.linspace(2.5, 3, 50), 1.5, np.full(50, 1.5)).splitlines()
    assert float(next(line for line in lines if "wide" in line).split("%")[0]) == 0


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_fitted_slope_is_right_beside_its_double_root(dtype):
    """Snake's slope is 2 * sin(alpha * x + pi / 4)**2, where the rounding of alpha * x counts twice over."""
    alpha, steps = np.dtype(dtype).type(1.3), np.outer([1, 1e3, 1e6], np.arange(-8, 9)).ravel()
    x = (
        (-math.pi / 4 + math.pi * np.array([[0], [1], [5]])) / alpha * (1 + steps * np.finfo(dtype).eps)
    ).astype(dtype)
    got = kgen.activations.snake.grad(x, np.full_like(x, alpha))
    errors = [
        duals.error(lambda x, a: x + duals.M.sin(a * x) * duals.M.sin(a * x) / a, [at, alpha], (0,), y)
        for at, y in zip(x.flat, got.flat, strict=True)
    ]
    assert max(errors) <= (8 if dtype == "float32" else 16)
