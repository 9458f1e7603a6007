"""Inputs to measure on. They come from integers, so every host draws the same ones."""

import random
from collections.abc import Sequence

import numpy as np

from kgen.ir.dtypes import DType, Floats

# (binades away from 1, samples for each binade)
_DENSITIES = ((3, 40), (6, 20), (8, 14), (12, 6), (32, 1), (128, 1 / 2), (1024, 1 / 24))


def line(dtype: DType, seed: int, density: float = 1) -> Floats:
    """Floats of both signs and all sizes, thickest where functions have their features."""
    draw = random.Random(seed)
    points = [0.0, dtype.tiny * dtype.epsilon, dtype.tiny / 1024, dtype.tiny, dtype.max, 0.7 * dtype.max]
    points += [0.5, 1.0, 2.0, 3.0, 4.0, 8.0, 16.0]
    points += [-point for point in points]
    for sign in (-1, 1):
        place = 1.0 - dtype.bias
        while place < dtype.bias:
            step = 1 / (density * next(count for reach, count in _DENSITIES if abs(place - 2) <= reach + 2))
            binade, fraction = divmod(min(place + step * draw.random(), dtype.bias), 1)
            points.append(sign * float(np.ldexp(1 + fraction, int(binade))))
            place += step
    return rounded(points, dtype)


def around(point: float, dtype: DType, seed: int) -> Floats:
    """A float, its neighbours, and floats at every distance from it up to its own size."""
    draw = random.Random(seed)
    centre = np.array(point, dtype.numpy)
    places = [*range(-dtype.fraction_bits, -10, 2), *np.arange(-10, 0, 0.25).tolist()]
    offsets = [float(np.ldexp(point * (1 + draw.random()), int(place // 1))) for place in places]
    neighbours = [float(np.nextafter(centre, dtype.numpy.type(end))) for end in (-np.inf, np.inf)]
    return rounded(
        [point, *neighbours, *(point + sign * offset for offset in offsets for sign in (-1, 1))], dtype
    )


def rounded(points: Sequence[float] | Floats, dtype: DType) -> Floats:
    """The distinct finite floats nearest to `points`, in order."""
    return np.unique(np.clip(points, -dtype.max, dtype.max).astype(dtype.numpy)).astype(np.float64) + 0.0
