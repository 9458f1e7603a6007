"""The examples for statistics and science give the right answers."""

from pathlib import Path
from runpy import run_path

import numpy as np
import scipy.stats
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_likelihoods_maximum_and_its_errors():
    found = run_path(f"{EXAMPLES}/maximum_likelihood.py")
    (mu, sigma, nu), data = found["fit"].x, found["data"]
    assert_allclose(found["fit"].fun, -scipy.stats.t.logpdf(data, nu, mu, sigma).sum(), rtol=1e-12)
    assert (abs(found["fit"].x - [1, 2, 4]) < 3 * found["errors"]).all()
    information = (nu + 1) / (nu + 3) / sigma**2  # Fisher's, about the location
    assert_allclose(found["errors"][0], (data.size * information) ** -0.5, rtol=0.01)


def test_the_stiff_system_follows_plain_python():
    from scipy.integrate import solve_ivp

    def rates(_, y):
        return np.array([[-1, 0, 1], [1, -1, -1], [0, 1, 0]]) @ [
            0.04 * y[0],
            3e7 * y[1] ** 2,
            1e4 * y[1] * y[2],
        ]

    ours = run_path(f"{EXAMPLES}/stiff_kinetics.py")["solution"]
    theirs = solve_ivp(rates, (0, ours.t[-1]), [1, 0, 0], "LSODA", ours.t, rtol=1e-10, atol=1e-14)
    assert ours.njev > 0
    assert_allclose(ours.y, theirs.y, rtol=1e-6)


def test_the_curve_fit_finds_its_parameters():
    found = run_path(f"{EXAMPLES}/fit_curve.py")
    errors = np.sqrt(np.diag(found["covariance"]))
    assert (abs(found["fitted"] - [10, 1.2, 0.25]) < 3 * errors).all() and (errors < 0.1).all()
