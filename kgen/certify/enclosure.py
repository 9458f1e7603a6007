"""Interval arithmetic in doubles, on many cells at once. Every result is rounded outwards."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgen.ir.dtypes import Floats


@dataclass(frozen=True)
class Enclosure:
    """Bounds on a value, for each cell. NaN says that nothing is known. Conditions lie from 0 to 1."""

    low: Floats
    high: Floats

    @classmethod
    def point(cls, value: Floats) -> Enclosure:
        return cls(value, value)

    @classmethod
    def of_condition(cls, holds: NDArray[np.bool_], fails: NDArray[np.bool_]) -> Enclosure:
        return cls(holds.astype(float), (~fails).astype(float))

    @cached_property
    def largest(self) -> Floats:
        """The greatest absolute value."""
        return np.maximum(-self.low, self.high)

    @cached_property
    def least(self) -> Floats:
        """The least absolute value."""
        return np.maximum(np.maximum(self.low, -self.high), 0)

    def __neg__(self) -> Enclosure:
        return Enclosure(-self.high, -self.low)

    def __abs__(self) -> Enclosure:
        return Enclosure(self.least, self.largest)

    def __add__(self, other: Enclosure) -> Enclosure:
        low, high = self.low + other.low, self.high + other.high  # a sum that comes to 0 is exact
        return Enclosure(np.where(low == 0, 0, down(low)), np.where(high == 0, 0, up(high)))

    def __sub__(self, other: Enclosure) -> Enclosure:
        return self + -other

    def __mul__(self, other: Enclosure) -> Enclosure:
        return self._hull(other, np.multiply)

    def __truediv__(self, other: Enclosure) -> Enclosure:
        return self._hull(other, np.divide).only(other.least > 0)

    def __and__(self, other: Enclosure) -> Enclosure:
        """What both say of one value."""
        return Enclosure(np.fmax(self.low, other.low), np.fmin(self.high, other.high))

    def __or__(self, other: Enclosure) -> Enclosure:
        return Enclosure(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def where(self, condition: NDArray[np.bool_], otherwise: Enclosure) -> Enclosure:
        return Enclosure(
            np.where(condition, self.low, otherwise.low), np.where(condition, self.high, otherwise.high)
        )

    def only(self, known: NDArray[np.bool_]) -> Enclosure:
        return self.where(known, UNKNOWN)

    def widened(self, share: Any, least: Any = 0, most: Any = np.inf) -> Enclosure:
        """With room for an error of `share` times the value plus `least`, up to `most`. No sign changes."""
        below, above = (np.fmin(up(share * np.abs(end) + least), most) for end in (self.low, self.high))
        low, high = np.fmin(down(self.low - below), self.low), np.fmax(up(self.high + above), self.high)
        return _signed(low, high, self.low >= 0, self.high <= 0).where(most != 0, self)

    def _hull(self, other: Enclosure, operation: np.ufunc) -> Enclosure:
        a, b, c, d = (operation(x, y) for x in (self.low, self.high) for y in (other.low, other.high))
        low, high = (
            np.minimum(np.minimum(a, b), np.minimum(c, d)),
            np.maximum(np.maximum(a, b), np.maximum(c, d)),
        )
        over, under, other_over, other_under = self.low >= 0, self.high <= 0, other.low >= 0, other.high <= 0
        zero = (over & under) | (other_over & other_under)
        alike, unlike = (
            (over & other_over) | (under & other_under),
            (over & other_under) | (under & other_over),
        )
        return _signed(down(low), up(high), alike | zero, unlike | zero)


ZERO, ONE, UNKNOWN = (Enclosure.point(np.array([value])) for value in (0.0, 1.0, np.nan))
EITHER = Enclosure(ZERO.low, ONE.high)


def down(x: Floats) -> Floats:
    return np.nextafter(x, -np.inf)


def up(x: Floats) -> Floats:
    return np.nextafter(x, np.inf)


def _signed(low: Floats, high: Floats, positive: NDArray[np.bool_], negative: NDArray[np.bool_]) -> Enclosure:
    return Enclosure(
        np.where(positive, np.maximum(low, 0), low), np.where(negative, np.minimum(high, 0), high)
    )
