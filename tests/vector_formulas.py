"""Formulas that the tests of vectors, Jacobians and sums share, so that each kernel is compiled once."""

import kgen


def lorenz_in_python(t, y, rho=28):
    x, v, z = y
    return [10 * (v - x), x * (rho - z) - v, x * v - 3 * z]


def quadratic_in_python(x, c):
    return c[0] + c[1] * x + c[2] * x * x


def misfit_in_python(x, a, b):
    return a * a * x + b * x * x + a * b


lorenz = kgen.activation(lorenz_in_python, name="lorenz", sizes={"y": 3})
quadratic = kgen.activation(quadratic_in_python, name="quadratic", sizes={"c": 3})
misfit = kgen.activation(misfit_in_python, name="misfit")
