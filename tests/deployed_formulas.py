"""Formulas that need repairs to be deployed, and a judge of the plain route that shares nothing with it."""

import inspect
from functools import cache
from types import SimpleNamespace

import numpy as np
from exact import BALLS, inputs, spacing
from flint import arb

import kgen
from kgen.numerics.balls import precision

TOLERANCE = 2e-5
ROUND = [0, 1e-30, 1e-20, 1e-7, 0.5, 1, 4, 39.999996, 40, 40.001, 90, 92.9, 100, 750, 1e10, 2e19, 3.4e38]


def formulas(m):
    def softplus(x):
        return m.log(1 + m.exp(x))

    def logistic(x):
        return 1 / (1 + m.exp(-x))

    def rational(x):
        above = 0.03 + 0.6 * x + 2.3 * x**2 + 3.1 * x**3 + 1.5 * x**4 + 0.25 * x**5
        return above / (1 + 4.4 * x**2 + 0.3 * x**4)

    return {
        "rate": lambda x: x / (1 - m.exp(-x)),
        "logcosh": lambda x: m.log(m.cosh(x)),
        "rational": rational,
        "smish": lambda x: x * m.tanh(m.log(1 + logistic(x))),
        "serf": lambda x: x * m.erf(softplus(x)),
        "telu": lambda x: x * m.tanh(m.exp(x)),
        "xielu": lambda x: m.where(x > 0, 0.8 * x * x, 0.8 * (m.exp(x) - 1 - x)) + x / 2,
        "softcap": lambda x: 30 * m.tanh(x / 30),
        "sqrt_softplus": lambda x: m.sqrt(softplus(x)),
        "langevin": lambda x: 1 / m.tanh(x) - 1 / x,
        "sodium_rate": lambda v: (v + 40) / 10 / (1 - m.exp(-(v + 40) / 10)),
        "steep_gate": lambda x: logistic(25 * (x - 4)),
        "patched_exprel": lambda x: m.where(x == 0, 1, (m.exp(x) - 1) / x),
        "guarded_root": lambda x: m.where(x > 0, m.sqrt(x), x),
        "clamped_root": lambda x: m.sqrt(m.maximum(x, 0)),
        "gcu": lambda x: x * m.cos(x),
        "swish": lambda x, beta: x * logistic(beta * x),
        "geglu": lambda x, up: x * (1 + m.erf(x / m.sqrt(2))) / 2 * up,
        "bias_mish": lambda x, bias: (x + bias) * m.tanh(softplus(x + bias)),
        "snake": lambda x, alpha: x + m.sin(alpha * x) ** 2 / alpha,
        "soft_exponential": lambda x, alpha: (m.exp(alpha * x) - 1) / alpha + alpha,
    }


_ON_BALLS = formulas(SimpleNamespace(**vars(BALLS), maximum=lambda a, b: arb(a).max(arb(b))))
ACTIVATIONS = {name: kgen.activation(f, name=name) for name, f in formulas(kgen).items()}
ACTIVATIONS["snake"] = kgen.activations.snake
KINKS = {"xielu": 0, "guarded_root": 0, "clamped_root": 0}


@cache
def columns(count):
    """Operands for a formula of one or of two."""
    x = np.concatenate([inputs(200, "float32"), np.float32(ROUND), -np.float32(ROUND[1:])])
    if count == 1:
        return (x,)
    rng = np.random.default_rng(0)
    small = rng.choice([0, 0, 1e-8, -1e-6, 1e-4, 1e-2, 1], len(x))
    parameter = np.where(rng.random(len(x)) < 0.5, small, rng.uniform(-3, 3, len(x)))
    return np.where(abs(x) < 1e4, x, np.sign(x) * rng.uniform(0, 20, len(x))).astype("float32"), np.float32(
        parameter
    )


def columns_of(name):
    return columns(len(inspect.signature(_ON_BALLS[name]).parameters))


def assert_within_the_bound(name, results):
    """`results` are the value and the slope by each operand."""
    assert len(results) == 1 + len(columns_of(name))
    for got, (exact, allowed) in zip(results, _truth(name), strict=True):
        known = np.isfinite(exact)
        assert got.dtype == np.float32 and known.mean() > 0.6
        misses = known & ~(abs(got - np.where(known, exact, 0)) <= allowed)
        assert not misses.any(), (name, [x[misses] for x in columns_of(name)], got[misses], exact[misses])


@cache
def _truth(name):
    rows = [_at(name, point) for point in zip(*columns_of(name), strict=True)]
    return np.array(rows).transpose(1, 2, 0)


def _at(name, point):
    """For each result, its exact value and the error allowed. A hair away from the point, a 0/0 is gone."""
    f, places = _ON_BALLS[name], range(len(point))

    def moved(at, place, step):
        return [x + step * (i == place) for i, x in enumerate(at)]

    def slope(place):
        return lambda *at: (f(*moved(at, place, arb(2) ** -260)) - f(*at)) * arb(2) ** 260

    found = []
    with precision(1400):
        at = [arb(float(x)) + arb(2) ** -200 for x in point]
        is_in_range = abs(f(*at)) < 3.4e38
        for order, g in [(0, f), *((1, slope(place)) for place in places)]:
            y = g(*at)
            steps = [arb(spacing(x, "float32")) * 2.0**-30 for x in point]
            drift = sum(abs(g(*moved(at, i, step)) - y) * 2**30 for i, step in enumerate(steps))
            is_known = is_in_range and abs(y) < 3.4e38 and y.rad() + drift.rad() < 1e-9 * (1 + abs(y) + drift)
            is_known &= not (order and point[0] == KINKS.get(name))
            units = (4 if len(point) == 1 or name == "snake" else 64) << order
            allowed = max(TOLERANCE * max(1, abs(float(y))), units * float(drift))
            found.append((float(y), allowed) if is_known else (np.nan, 0))
    return found
