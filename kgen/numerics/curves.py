"""The shortest polynomials that follow a smooth function to the precision of a working type."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from flint import arb, arb_mat, arb_poly, fmpq

from kgen.ir.dtypes import FLOAT64, DType, Floats
from kgen.numerics.balls import precision
from kgen.numerics.fit import chebyshev_points, errors_by_length, least_squares, with_excess
from kgen.numerics.pairs import midpoint

OnBalls: TypeAlias = Callable[[Any], Any]

_BITS = 256
_SHARE = 1 / 8  # of the type's epsilon, for the error of the fit before rounding
_ROUGH = 2.0**-16  # what is left of a fit this good can be fitted in doubles, with bits to spare
_WIDE_NODES, _WIDE_ERROR = 40, 2.0**-98
_HAIR = 2.0**-80  # functions are given as quotients that are 0/0 at the ends


def polynomial(
    function: OnBalls, low: float, high: float, unit: OnBalls | None, dtype: DType, spare_bits: int
) -> list[float]:
    """Coefficients, lowest first. The error is counted relative to `unit(t)`, or to the function."""
    t = _points(low, high, dtype)[None]
    with precision(_BITS):
        balls = [arb(point) for point in t[0].tolist()]
        values = [function(ball) for ball in balls]
        units = list(map(unit, balls)) if unit else values
        return list(map(float, _shortest(t, [values], [units], dtype, spare_bits)[0]))


def table(
    function: OnBalls, count: int, unit: float | None, dtype: DType, spare_bits: int
) -> list[list[float]]:
    """A function of q from 0 to 1, as `count` polynomials in t = q * (count - 1) - piece, with |t| <= 1/2.

    Gives columns with an entry for each piece: its rounded value at t = 0, then the coefficients of the rest.
    """
    last = count - 1
    t = np.array([_points(-0.5 * (piece > 0), 0.5 * (piece < last), dtype) for piece in range(count)])
    with precision(_BITS):
        middles = [arb(_HAIR), *(arb(piece) / last for piece in range(1, last)), 1 - arb(_HAIR)]
        leading = [dtype.round(float(function(q))) for q in middles]
        values = [
            [function((arb(point) + piece) / last) for point in row] for piece, row in enumerate(t.tolist())
        ]
        rests = [[value - lead for value in row] for row, lead in zip(values, leading, strict=True)]
        units = [[arb(unit)] * t.shape[1]] * count if unit else values
        return [leading, *_shortest(t, rests, units, dtype, spare_bits).T.tolist()]


def wide_polynomials(
    function: OnBalls, spans: Sequence[tuple[int, float, float]]
) -> tuple[list[list[Fraction]], int]:
    """For each (origin, low, high), function(origin + t) to a pair's precision, by Chebyshev interpolation.

    Gives a column for each power of t, and how many of the first are too large for plain doubles.
    """
    with precision(_BITS):
        points, transform = _chebyshev_transform()
        lines = [((arb(low) + high) / 2, (arb(high) - low) / 2) for _, low, high in spans]
        values = [
            [function(span[0] + mid + half * s) for s in points]
            for span, (mid, half) in zip(spans, lines, strict=True)
        ]
        series = (arb_mat(values) * transform).tolist()
        sizes = np.abs(np.array([list(map(float, row)) for row in series]))
        shares = sizes.max(axis=0) / sizes[:, 0].max()
        terms = int(np.flatnonzero(shares > _WIDE_ERROR).max()) + 1
        assert terms < len(points), "no polynomial follows this function"
        rows = [
            _in_powers(row[:terms], arb_poly([-mid / half, 1 / half]))
            for row, (mid, half) in zip(series, lines, strict=True)
        ]
    reach = max(max(-low, high) for _, low, high in spans)
    columns = [list(column) for column in zip(*rows, strict=True)]
    large = [
        k
        for k, column in enumerate(columns)
        if max(map(abs, column)) * reach**k > _WIDE_ERROR * 2**52 * sizes[:, 0].max()
    ]
    return columns, min(large[-1] + 1, terms - 1)


@cache
def _chebyshev_transform() -> tuple[list[Any], Any]:
    """The nodes, and the matrix that takes a row of values there to a Chebyshev series."""
    odd = range(1, 2 * _WIDE_NODES, 2)
    cosines = [[arb.cos_pi_fmpq(fmpq(j * k, 2 * _WIDE_NODES)) for k in range(_WIDE_NODES)] for j in odd]
    weighted = [[c * (2 if k else 1) / _WIDE_NODES for k, c in enumerate(row)] for row in cosines]
    return [row[1] for row in cosines], arb_mat(weighted)


def _in_powers(series: list[Any], s: Any) -> list[Fraction]:
    """A Chebyshev series in the polynomial s, by Clenshaw's recurrence."""
    last = before = arb_poly([])
    for term in reversed(series[1:]):
        last, before = 2 * s * last - before + term, last
    return [midpoint(c) for c in (s * last - before + series[0]).coeffs()]


def _points(low: float, high: float, dtype: DType) -> Floats:
    """An even count, so that none is the middle, and none is quite an end."""
    points = chebyshev_points(dtype.fraction_bits // 2 * 2) * (1 - 2.0**-20)
    return (low + high) / 2 + (high - low) / 2 * points


def _shortest(
    t: Floats, values: Sequence[list[Any]], units: Sequence[list[Any]], dtype: DType, spare_bits: int
) -> Floats:
    """A row of coefficients for each row of points, all of the least length that serves every row."""
    value, excess = np.array([with_excess(row) for row in values]).swapaxes(0, 1)
    weight = 1 / np.abs(np.array([with_excess(row)[0] for row in units]))

    def terms_for(wanted: Floats, error: float) -> int:
        enough = errors_by_length(t, wanted, weight, range(t.shape[1] * 2 // 3)).max(axis=-1) <= error
        assert enough.any(), "no polynomial follows this function"
        return int(enough.argmax()) + 1

    fewest = terms_for(value, _ROUGH)
    rough = map(arb_poly, least_squares(t, value, excess, weight, range(fewest), FLOAT64)[0].tolist())
    left = [
        [float(exact - guess(arb(point))) for point, exact in zip(points, row, strict=True)]
        for guess, points, row in zip(rough, t.tolist(), values, strict=True)
    ]
    terms = max(fewest, terms_for(np.array(left), _SHARE * dtype.epsilon * 2**spare_bits))
    return least_squares(t, value, excess, weight, range(terms), dtype)[0]
