"""Fit a Student-t distribution by maximum likelihood, with standard errors from the Hessian.

python examples/maximum_likelihood.py
"""

from math import lgamma, log, pi, sqrt

import numpy as np
from scipy.optimize import minimize

import kgen


@kgen.activation
def surprise(x, mu, sigma, nu):
    """Minus the logarithm of the density."""
    scale = lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(sigma * sqrt(nu * pi))
    return (nu + 1) / 2 * log(1 + ((x - mu) / sigma) ** 2 / nu) - scale


TRUTH = {"mu": 1.0, "sigma": 2.0, "nu": 4.0}
data = TRUTH["mu"] + TRUTH["sigma"] * np.random.default_rng(0).standard_t(TRUTH["nu"], 100_000)

# One pass over the data gives the sum and its gradient, and another gives the Hessian.
objective = surprise.objective(*TRUTH)
fit = minimize(objective, [0, 1, 3], args=(data,), jac=True, hess=objective.hessian, method="trust-exact")
errors = np.sqrt(np.diag(np.linalg.inv(objective.hessian(fit.x, data))))

for (name, truth), estimate, error in zip(TRUTH.items(), fit.x, errors, strict=True):
    print(f"{name:5} = {estimate:.4f} +- {error:.4f}   (drawn with {truth:g})")
