"""Testing an activation of your own: `pytest examples/test_activation.py`. It is compiled on first use."""

import math

import numpy as np
import pytest

import kgen


@kgen.activation
def telu(x):
    return x * math.tanh(math.exp(x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_accuracy_contract(dtype):
    report = telu.check(dtype)
    assert report.passed, report


def test_known_values():
    x = np.array([-np.inf, 0, 1, 100], np.float32)
    value, slope = telu.value_and_grad(x)
    np.testing.assert_allclose(value, [0, 0, math.tanh(math.e), 100], rtol=1e-6)
    np.testing.assert_allclose(slope[[0, 1, 3]], [0, math.tanh(1), 1], rtol=1e-6)


def test_the_backward_pass_against_differences():
    dy, x = np.random.default_rng(0).normal(size=(2, 1000))
    step = 1e-6
    (dx,) = telu.vjp(dy, x)
    np.testing.assert_allclose(dx, dy * (telu(x + step) - telu(x - step)) / (2 * step), atol=1e-8)
