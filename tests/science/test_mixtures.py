"""A mixture's Hessian, whose mixed entries cancel as written wherever one part takes all."""

import re
from math import exp, log

import mpmath
import numpy as np
from numpy.testing import assert_allclose

import kgen


def mixture(x, weight, mu, exp=exp, log=log):
    return log(weight * exp(-((x - mu) ** 2)) + (1 - weight) * exp(-(x**2)))


def test_it_is_right_entry_by_entry_with_no_wide_reruns():
    hessian = kgen.activation(mixture).hessian("weight", "mu")
    # Each part taking all, a tie between them, and a weight that has no logarithm.
    points = [(9, 0.25, 4), (-7, 0.25, 4), (1.5, 0.5, 3), (0.5, 0.25, 1), (-1, -0.125, 2)]
    for x, weight, mu in points:
        with mpmath.workdps(100):

            def exact(weight, mu, x=x):
                return mixture(x, weight, mu, mpmath.exp, mpmath.log)

            want = [
                float(mpmath.diff(exact, (weight, mu), orders)) for orders in ((2, 0), (1, 1), (1, 1), (0, 2))
            ]
        assert_allclose(hessian(x, weight, mu).ravel(), want, rtol=1e-12, atol=1e-300)
    shown = hessian.explain(np.linspace(-6, 10, 1000), 0.25, 4.0)
    assert float(re.search(r"([\d.]+)% are rerun in wide balls", shown)[1]) < 1
