"""An exact reference that shares nothing with the compiler: formulas are run on flint balls as Python."""

from types import SimpleNamespace

import numpy as np
from flint import arb

from kgen.numerics.balls import precision

NAMES = [
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "tanh",
    "sinh",
    "cosh",
    "asinh",
    "atan",
    "erf",
    "erfc",
    "sin",
    "cos",
]
BALLS = SimpleNamespace(
    **{name: (lambda x, name=name: getattr(arb(x), name)()) for name in NAMES},
    where=lambda condition, a, b: arb(a if condition else b),
)
BOUNDS = {"float32": (4, 8), "float64": (8, 16)}
FLOORS = {"float32": 2.0**-110, "float64": 2.0**-1000}


def spacing(value, dtype):
    info = np.finfo(dtype)
    return 2.0 ** int(np.frexp(max(abs(float(value)), float(info.tiny)))[1] - 1 - info.nmant)


def slope(function, index):
    def derivative(*point):
        def difference(step):
            above, below = ([p + s * (i == index) for i, p in enumerate(point)] for s in (step, -step))
            return (function(*above) - function(*below)) / (2 * step)

        # The ball holds two differences, so it is wide where the function turns too fast for them.
        step = arb(2) ** -120 * (abs(point[index]).min(arb(1)).mid())
        return difference(step).union(difference(step * 0.75))

    return derivative


def _rise(function, at, index, run):
    step = arb(run) * arb(2) ** -30
    return (function(*(p + step * (i == index) for i, p in enumerate(at))) - function(*at)) * 2**30


def error(function, point, got, dtype):
    """In units of the contract, or None where the function is undefined, out of range or about to jump."""
    for bits in (512, 4096):
        with precision(bits):
            at = [arb(float(p)) for p in point]
            value = function(*at)
            drift = sum(abs(_rise(function, at, i, spacing(p, dtype))) for i, p in enumerate(point))
            if not abs(value) + drift < float(np.finfo(dtype).max) / 2:
                continue
            unit = max(spacing(value, dtype), float(drift), FLOORS[dtype])
            if value.rad() + drift.rad() < unit / 64:
                beside = [function(at[0] + side * spacing(point[0], dtype), *at[1:]) for side in (-4, 4)]
                if not all(abs(other - value) < 1024 * arb(unit) for other in beside):
                    return None
                return float(abs(arb(float(got)) - value) / unit) if np.isfinite(got) else np.inf
    return None


def worst(function, columns, results):
    """The largest error and its input, with the number of inputs that had an answer."""
    points = zip(*columns, strict=True)
    errors = [
        (error(function, p, got, results.dtype.name), p) for p, got in zip(points, results, strict=True)
    ]
    known = [each for each in errors if each[0] is not None]
    return *max(known, default=(0, None)), len(known)


def inputs(count, dtype, seed=0):
    """Everyday, wide, tiny and huge numbers, shuffled."""
    rng = np.random.default_rng(seed)
    n, decades = count // 5, np.log10(np.finfo(dtype).max) - 1
    sizes = 10.0 ** np.concatenate([rng.uniform(-8, 0, n), rng.uniform(-decades, decades, n)])
    x = [
        2 * rng.standard_normal(n),
        rng.uniform(-25, 25, n),
        rng.uniform(-760, 760, n),
        sizes * rng.choice([-1, 1], 2 * n),
    ]
    return rng.permutation(np.concatenate(x)).astype(dtype)
