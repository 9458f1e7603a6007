"""Weighted least-squares polynomials whose coefficients are numbers of the working type.

Only elementwise IEEE arithmetic is used, never BLAS or libm, so that every host gets the same bits.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from flint import arb, fmpq

from kgen.ir.dtypes import DType, Floats
from kgen.ir.errorfree import two_product, two_sum
from kgen.numerics.balls import precision


@cache
def chebyshev_points(count: int) -> Floats:
    """Points of [-1, 1], ends included, on which least squares comes close to the least worst error."""
    with precision(64):
        return np.array([-float(arb.cos_pi_fmpq(fmpq(i, count - 1))) for i in range(count)])


def fit(
    function: Callable[[Any], Any],
    low: float,
    high: float,
    powers: Sequence[int],
    dtype: DType,
    unit: Callable[[Any], Any] | None = None,
) -> tuple[float, ...]:
    """Coefficients of t**power whose sum follows `function` (on flint balls) from `low` to `high`.

    The error is counted relative to `unit(t)`, or to the function. Neither is evaluated at an end or at 0.
    """
    t = (low + high) / 2 + (high - low) / 2 * (1 - 2.0**-20) * chebyshev_points(4 * len(powers) + 8)
    with precision(320):
        balls = [arb(point) for point in t.tolist()]
        values = [function(ball) for ball in balls]
        value, excess = with_excess(values)
        units = np.abs(with_excess([unit(ball) for ball in balls])[0] if unit else value)
    return tuple(least_squares(t, value, excess, 1 / units, powers, dtype)[0].tolist())


def with_excess(balls: Sequence[Any]) -> tuple[Floats, Floats]:
    """The nearest doubles, and what the balls exceed them by."""
    nearest = [float(ball) for ball in balls]
    return np.array(nearest), np.array([float(ball - n) for ball, n in zip(balls, nearest, strict=True)])


def least_squares(
    t: Floats, value: Floats, excess: Floats, weight: Floats, powers: Sequence[int], dtype: DType
) -> tuple[Floats, Floats]:
    """Fit `value + excess` along the last axis, for each leading index at once.

    Gives the coefficients and the worst weighted error. The lowest power is rounded first, and the
    higher ones make up for what that loses.
    """
    scale = _power_of_two(weight)
    reach = _power_of_two(t)
    weight, size = weight / scale, len(powers)
    basis, triangle = _orthonormalize([weight * _power(t / reach, power) for power in reversed(powers)])
    spans = np.concatenate([_power(reach, power) for power in powers], axis=-1)
    coefficients = np.zeros(spans.shape)
    for _ in range(1 if dtype.bits == 32 else 3):  # doubles need the residual refined
        residual = weight * _residual(t, value, excess, powers, coefficients)
        projections = _project(residual, basis)[0]
        for column in reversed(range(size)):
            place = size - 1 - column
            old = coefficients[..., place].copy()
            step = projections[column] / triangle[column][column] / spans[..., place]
            coefficients[..., place] = np.nan_to_num(old + step).astype(dtype.numpy)
            taken = (coefficients[..., place] - old) * spans[..., place]
            for row in range(column):
                projections[row] = projections[row] - triangle[column][row] * taken
    errors = np.abs(weight * _residual(t, value, excess, powers, coefficients)) * scale
    return coefficients, errors.max(axis=-1)


def errors_by_length(t: Floats, value: Floats, weight: Floats, powers: range) -> Floats:
    """The worst weighted error, before rounding, with the first 1, 2, ... of `powers`, on a new axis.

    The orthogonal polynomials come from Stieltjes' recurrence, in which each needs only the two before it.
    """
    scale, t = _power_of_two(weight), t / _power_of_two(t)
    rest, column, step = (
        weight / scale * value,
        weight / scale * _power(t, powers.start),
        _power(t, powers.step),
    )
    basis, rests = list[Floats](), []
    for _ in powers:
        column = _project(column, basis[-2:])[1]
        basis.append(column / np.maximum(np.sqrt((column * column).sum(axis=-1, keepdims=True)), 1e-300))
        rest, column = _project(rest, basis[-1:])[1], basis[-1] * step
        rests.append(rest)
    errors: Floats = np.abs(np.array(rests) * scale).max(axis=-1)
    return errors


def _power_of_two(values: Floats) -> Floats:
    """About the largest magnitude along the last axis. Dividing by it is exact."""
    largest: Floats = np.abs(values).max(axis=-1, keepdims=True)
    return np.ldexp(np.full_like(largest, 0.5), np.frexp(largest)[1]).astype(np.float64)


def _power(base: Floats, exponent: int) -> Floats:
    result = np.ones_like(base)
    for _ in range(exponent):
        result = result * base
    return result


def _project(vector: Floats, basis: list[Floats]) -> tuple[list[Floats], Floats]:
    """The components of `vector` along an orthonormal basis, and what is left of it."""
    components = []
    for direction in basis:
        components.append((vector * direction).sum(axis=-1))
        vector = vector - components[-1][..., None] * direction
    return components, vector


def _orthonormalize(columns: list[Floats]) -> tuple[list[Floats], list[list[Floats]]]:
    """Modified Gram-Schmidt: the basis, and each column's components along it."""
    basis: list[Floats] = []
    triangle = []
    for column in columns:
        components, rest = _project(column, basis)
        length = np.maximum(np.sqrt((rest * rest).sum(axis=-1)), 1e-300)
        basis.append(rest / length[..., None])
        triangle.append([*components, length])
    return basis, triangle


def _residual(t: Floats, value: Floats, excess: Floats, powers: Sequence[int], terms: Floats) -> Floats:
    """The function less the polynomial, by Horner's rule in twice the precision of a double."""
    high = low = np.zeros_like(t)
    if terms.any():
        for power in range(max(powers), -1, -1):
            high, lost = two_product(high, t)
            low = low * t + lost
            if power in powers:
                high, lost = two_sum(high, terms[..., powers.index(power), None])
                low = low + lost
    return (value - high) + (excess - low)
