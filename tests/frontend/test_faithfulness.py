"""Tracing gives the function that the code computes, or a refusal."""

import functools
import itertools
import math
import pickle

import numpy as np
import pytest
import scipy.special
from formula_values import formula, values
from numpy.testing import assert_array_equal

import kgen
from kgen import functions as fn
from kgen.frontend import define
from kgen.functions.markers import in_type
from kgen.ir.dtypes import DTYPES, FLOAT32
from kgen.ir.node import isnan, select, var

X = var("x")
TABLE = (3.0, 1.0, 4.0)
COUNTER = itertools.count(1)


def look_up(x):
    try:
        return TABLE[int(x)]
    except Exception:
        return -1


def guarded(function, error, fallback):
    def formula(x):
        try:
            return function(x)
        except error:
            return fallback

    return formula


def two_names(x):
    y = 2 * x
    z = y
    z += 1
    return y


def on_a_far_branch(x):
    return x if x < 4321 else isinstance(x, float) + x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (look_up, "has an `except` that hides this refusal: a traced value is used as an index"),
        (guarded(math.log, ValueError, -100), r"returns -100.0 on floats at x=-0.61, .* gives nan. .*`if`"),
        (guarded(lambda x: max(math.sqrt(x + 77), 1), ValueError, 1), "returns 1.0 on floats"),
        (guarded(lambda x: 1 / (2 * x - 7), ZeroDivisionError, 0), "at x=3.5, .* gives inf"),
        (guarded(lambda x: x / abs(x), ZeroDivisionError, 1), "at x=0.0"),
        (guarded(math.exp, OverflowError, 1e300), r"returns 1e\+300"),
        (lambda x, a=2.0: x * a if isinstance(a, float) else x, "at x=0.37, a=.*type"),
        (lambda x: 1 if np.isscalar(x) else x, "type"),
        (lambda x: 2 * x if isinstance(x, np.ndarray) else x, "on float64 arrays"),
        (lambda x: 2 * x if hasattr(x, "shape") else x, "on float64 arrays"),
        (lambda x: 2 * x if type(x) is float else x, "on floats"),
        (lambda x: 1 if (x > 0) is (x > 1) else x, "`is`"),
        (on_a_far_branch, "at x=4623.47"),
        (two_names, r"returns 1.74 on float64 arrays at x=0.37, .* gives 0.74. .*z = z \+ 1"),
        (lambda x: x * next(COUNTER), "changing state"),
        (lambda x: np.exp(x) * ((x > 0) + (x > 1)), "boolean arrays"),
        (lambda x, *c: x + sum(c), r"has \*c.*Name each one"),
        (lambda x, *c: np.polyval([1, *c], x), r"has \*c"),
        (lambda x: x * {np.float32: 1}[x.dtype], "x.dtype is used as a key"),
    ],
)
def test_another_function_is_refused(function, message):
    with pytest.raises(kgen.KgenError, match=rf"^test_faithfulness.py:\d+: .*{message}"):
        define(function)


def series(x):
    term = total = x
    for k in range(2, 6):
        term *= -x * (k - 1) / k
        total += term
    return total


def stable_sigmoid(x):
    x = np.asarray(x, dtype=float)
    y, positive = np.empty_like(x), x >= 0
    y[positive] = 1 / (1 + np.exp(-x[positive]))
    y[~positive] = np.exp(x[~positive]) / (1 + np.exp(x[~positive]))
    return y


@pytest.mark.parametrize(
    "function",
    [
        series,
        stable_sigmoid,
        guarded(lambda x: math.sin(x) / x, ZeroDivisionError, 1),
        guarded(lambda x: 1 / (1 + math.exp(-x)), OverflowError, 0),
        lambda x: math.exp(x) if isinstance(x, float) else np.exp(x),
        lambda x, *unused, **options: x * options.get("scale", 2),
        lambda x: (x > 0) + (x > 1),
        lambda x: np.where(~(x > 0), 0, x),
        lambda x: np.log(scipy.special.ndtr(x)) + np.logaddexp(x, 0) + np.float32(x) ** 3,
        lambda x: x // 0.1 + round(x, 1) + (3 * x) % 0.3,
        lambda x: math.sin(1e9 * x / 3) + max(0, np.log(abs(x)) - np.sqrt(x + 9)),
        lambda x: (1 - np.cos(x / 1e6)) * 1e12 + kgen.sigmoid(x),
    ],
)
def test_the_same_function_is_not(function):
    assert values(define(function), 0.37) == pytest.approx([float(function(np.float64(0.37)))], rel=1e-2)


def test_comparing_compiles_nothing(monkeypatch):
    monkeypatch.setattr(kgen.Activation, "routine", None)
    assert formula(lambda x: kgen.cosh(x) + kgen.activations.tanh(x)).variables == {"x"}
    with pytest.raises(kgen.KgenError, match="on floats"):
        define(lambda x: kgen.cosh(x) if isinstance(x, float) else kgen.activations.mish(x))


def test_a_number_differs_from_itself_if_it_is_nan():
    assert formula(lambda x: 0 if x != x else x) is select(isnan(X), 0, X)
    f = kgen.activation(lambda x: np.where(x == x, x, 7))
    assert_array_equal(f(np.float32([math.nan, 2])), [7, 2])


def test_a_users_decorator_under_a_cache_stays():
    def doubled(function):
        return functools.wraps(function)(lambda x: 2 * function(x))

    assert formula(functools.cache(doubled(lambda x: math.exp(x)))) is 2 * fn.exp(X)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_finfo_is_that_of_the_call(dtype):
    def function(p):
        eps = np.finfo(p.dtype).eps
        return np.clip(p, eps, 1 - eps), np.nan_to_num(p), p * (32 if p.dtype == np.float32 else 64)

    p = np.array([-math.inf, 0, 0.5, 1, math.inf, math.nan], dtype)
    f = pickle.loads(pickle.dumps(kgen.activation(function)))
    assert_array_equal(f(p), function(p), strict=True)


@pytest.mark.parametrize(
    "name", ["eps", "epsneg", "max", "min", "tiny", "smallest_subnormal", "resolution", "nmant", "bits"]
)
def test_finfo_has_numpys_numbers(name):
    traced = formula(lambda x: getattr(np.finfo(x.dtype), name))
    for dtype in ("float16", "float32", "float64"):
        number = in_type(traced, DTYPES.get(dtype, FLOAT32), dtype).number
        assert np.dtype(dtype).type(float(number)) == getattr(np.finfo(dtype), name)


def around_every_number(narrow, dtype):
    """Each number of a narrow type, the ties between them, and the neighbours of those."""
    bits = np.dtype(f"u{np.dtype(narrow).itemsize}")
    with np.errstate(all="ignore"):
        exact = np.unique(np.arange(np.iinfo(bits).max + 1).astype(bits).view(narrow).astype(np.float64))
        last, before = exact[np.isfinite(exact)][-1:-3:-1]
        ties = np.array([*(exact[1:] + exact[:-1]) / 2, *((1.5 * last - before / 2) * s for s in (1, -1))])
        x = np.concatenate([exact, ties, [3.4e38, -math.inf, 1e-44]]).astype(dtype)
        return np.concatenate([x, np.nextafter(x, dtype(math.inf)), np.nextafter(x, dtype(-math.inf))])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("float16", np.float64), ("bfloat16", np.float32), ("float8_e4m3fn", np.float32)],
)
def test_a_narrow_type_rounds(name, dtype):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    narrow = getattr(ml_dtypes, name, np.float16)
    x = around_every_number(narrow, dtype)
    with np.errstate(all="ignore"):
        expected = x.astype(narrow).astype(dtype)
    assert_array_equal(kgen.activation(lambda x: x.astype(narrow).astype(x.dtype))(x), expected)


def test_integers_give_float32_at_least():
    square = kgen.activation(lambda x: x * x)
    assert_array_equal(square(np.uint8([101])), np.float32([10201]), strict=True)
