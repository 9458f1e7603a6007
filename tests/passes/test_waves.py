"""Formulas on which samples pass and the inputs between them miss, against the formula as written."""

import math

import exact
import numpy as np
import pytest
import sympy

import kgen

pytestmark = pytest.mark.filterwarnings("error")


def around(point, count=40, stride=1):
    return (np.float32(point).view("int32") + stride * np.arange(-count, count, dtype="int32")).view(
        "float32"
    )


def ratio(x):
    return x / (1 + x * x)


def test_every_crest_over_a_threshold():
    f = kgen.activation(lambda x: max(math.sin(x) - 0.95, 0))
    crests = np.float32([2904.40234375, *(np.pi / 2 + 2 * np.pi * np.arange(50_000))])
    assert f(crests) == pytest.approx(np.sin(crests.astype(float)) - 0.95, abs=1e-6)


@pytest.mark.parametrize(
    ("define", "order", "x"),
    [
        (lambda m: lambda x: 1 / (1 + m.exp(-m.atan(x))) * ratio(x), 1, around(-1.1385828)),
        (lambda m: lambda x: m.tanh(x * m.sin(x)), 1, around(1762, stride=101)),
        (
            lambda m: lambda x: m.cos(3 * x * x),
            0,
            np.sqrt(np.pi / 3 * np.arange(1, 80) ** 3).astype("float32"),
        ),
    ],
)
def test_narrow_misses(define, order, x):
    f, function = kgen.activation(define(kgen)), define(exact.BALLS)
    error, point, judged = exact.worst(
        exact.slope(function, 0) if order else function, [x], (f.grad if order else f)(x)
    )
    assert judged > len(x) / 2
    assert error <= exact.BOUNDS["float32"][order], point


def test_a_deep_cancellation_has_its_limit():
    z = sympy.Symbol("z")
    f = kgen.activation(sympy.diff(sympy.sin(z) / z, z, 6), args=[z])
    assert f(np.float64([0, 1e-9, 1e-3])) == pytest.approx([-1 / 7, -1 / 7, -1 / 7 + 1e-6 / 18], rel=1e-12)


def test_a_wave_has_no_limit_though_most_of_it_is_flat():
    assert np.isnan(kgen.activation(lambda x: max(math.sin(x) - 0.95, 0))(np.float32([np.inf]))).all()
