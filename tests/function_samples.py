"""Inputs and exact answers for the tests that run over the function records."""

from functools import cache

import numpy as np
from flint import arb

from kgen.ir.node import var
from kgen.numerics.balls import precision

NAMES = "xy"


def variables(function, dtype=None):
    return [var(name, dtype) for name in NAMES[: function.arity]]


@cache
def columns(function, dtype, count=150):
    """Shuffled inputs of every size, with the edges where expansions change course."""
    rng = np.random.default_rng(0)
    top, width = np.log(dtype.max), dtype.fraction_bits
    edges = [0, 0.5, 1, 1.5, 2, 2.5, 3, np.pi / 2, np.pi, 2.0**width, dtype.tiny, dtype.tiny * dtype.epsilon]
    edges += [top, top + np.log(2), -np.log(dtype.tiny), dtype.bias, dtype.bias + 1, dtype.max]
    edges = np.array(edges, dtype.numpy)
    edges = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, edges.max())])

    def column():
        sizes = [
            *(rng.uniform(0, reach, count) for reach in (1, 4, 30, 1.2 * top)),
            rng.uniform(0.98 * top, 1.2 * top, count),
            2 ** rng.uniform(-30, 45, count),
            2 ** rng.uniform(-dtype.bias - width, dtype.bias + 1, count),
            1 + rng.choice([-1, 1], count) * 2 ** rng.uniform(-width, 0, count),
            np.pi / 2 * np.round(2 ** rng.uniform(0, 42, count)),
        ]
        signed = np.concatenate(sizes) * rng.choice([-1, 1], len(sizes) * count)
        return (
            rng.permutation(np.concatenate([signed, edges, -edges]).astype(dtype.numpy)) + 0
        )  # balls have no -0

    result = [column() for _ in range(function.arity)]
    if function.name == "power":  # most random pairs overflow, so aim half of them at the whole range
        x, p = (part[::2] for part in result)
        x[:] = np.where((x == 0) | (abs(x) == 1), 2, abs(x))
        p[:] = rng.uniform(-top, top, len(x)) / np.log(x)
        result[1][1::4] = np.round(result[1][1::4])
    if function.name == "mod":  # the remainder is exact up to this quotient
        x, y = result
        x[abs(x) * 2.0 ** -(3 * width - 3) > abs(y)] = 0
    return result


def exact(function, inputs):
    """The nearest doubles and what the exact values exceed them by. NaN where they are undecided."""
    with precision(256):
        balls = [
            function.exact(*map(arb, point)) for point in zip(*(c.tolist() for c in inputs), strict=True)
        ]
        high = [float(b) if b.rel_accuracy_bits() > 80 or abs(b) < 2.0**-1074 else np.nan for b in balls]
        return np.array(high), np.array([float(b - h) for b, h in zip(balls, high, strict=True)])


@cache
def expected(function, dtype):
    return exact(function, columns(function, dtype))


def ulp_errors(got, high, low):
    """0 where nothing is expected, and infinite for a wrong infinity or a NaN."""
    with np.errstate(all="ignore"):
        nearest = high.astype(got.dtype)
        top = np.finfo(got.dtype).max
        errors = abs((got - high) - low) / np.spacing(np.minimum(abs(nearest), np.nextafter(top, 0)))
    errors = np.where(np.isinf(nearest) & (got == nearest), 0, np.where(np.isnan(errors), np.inf, errors))
    return np.where(np.isnan(high), 0, errors)
