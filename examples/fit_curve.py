"""Fit the blood level of a drug after one dose, with `curve_fit` and an exact Jacobian.

    python examples/fit_curve.py

The textbook formula is 0/0 where its two rates are equal, and cancels near there. It needs no special case.
"""

from math import exp

import numpy as np
from scipy.optimize import curve_fit

import kgen


@kgen.activation
def level(t, dose, uptake, clearance):
    return dose * uptake / (uptake - clearance) * (exp(-clearance * t) - exp(-uptake * t))


TRUTH = {"dose": 10.0, "uptake": 1.2, "clearance": 0.25}
hours = np.linspace(0.25, 24, 200)
measured = level(hours, **TRUTH) + np.random.default_rng(0).normal(0, 0.1, hours.size)

# curve_fit wants a row for each point, so it gets the transpose.
fitted, covariance = curve_fit(level, hours, measured, p0=[5, 1, 0.5], jac=level.jacobian(*TRUTH).T)

for (name, truth), estimate, error in zip(TRUTH.items(), fitted, np.sqrt(np.diag(covariance)), strict=True):
    print(f"{name:9} = {estimate:.4f} +- {error:.4f}   (drawn with {truth:g})")
