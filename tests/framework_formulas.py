"""Formulas that the PyTorch and JAX tests share, so that they share kernels too."""

import math

import numpy as np

import kgen
from kgen.frontend import Definition
from kgen.functions import FUNCTIONS
from kgen.ir.node import var

AWKWARD = [
    -math.inf,
    -1e30,
    -200,
    -30,
    -2,
    -1,
    -0.5,
    -1e-20,
    0,
    1e-20,
    0.5,
    1,
    2,
    30,
    200,
    1e30,
    math.inf,
    math.nan,
]


@kgen.activation
def mish(x):
    return x * kgen.tanh(kgen.log(1 + kgen.exp(x)))


@kgen.activation
def snake(x, alpha=1.0):
    return x + kgen.sin(alpha * x) ** 2 / alpha


@kgen.activation
def root_or_decay(x):
    """Each arm is NaN or infinite somewhere that the other is taken."""
    return kgen.sqrt(x) if x > 1 else kgen.exp(x - 1) * x


@kgen.activation
def spike(u):
    s = kgen.sigmoid(4 * u)
    return kgen.detach((u > 0) - s) + s


@kgen.activation
def log_and_product(x, y):
    return kgen.log(x), x * y


def of_record(name):
    """One function of the language, by itself."""
    arguments = ("x", "y")[: FUNCTIONS[name].arity]
    return kgen.Activation(Definition(name, None, arguments, {}, (FUNCTIONS[name](*map(var, arguments)),)))


def exact_record(name, *columns):
    """Its values from flint, with NaN outside its domain."""
    from flint import arb

    from kgen.numerics.balls import precision

    with precision(200):
        balls = [FUNCTIONS[name].exact(*map(arb, point)) for point in zip(*columns, strict=True)]
    values = [float(ball) if ball.is_finite() else math.nan for ball in balls]
    return np.where(np.isnan(columns).any(0), math.nan, values)


def record_points(name):
    """Columns of operands, on which no function has a pole."""
    x = [-40.25, -2.5, -0.75, -1e-9, 1e-9, 0.3, 1.5, 2.5, 21.5, math.nan]
    return (
        [x]
        if FUNCTIONS[name].arity == 1
        else [[*x, 1.0], [3, -2, 0.5, 2, -1.25, 7, -0.4, 2, 0.7, 1, math.nan]]
    )


RECORDS = [name for name, record in FUNCTIONS.items() if record.arity]
