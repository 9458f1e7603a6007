"""Sums and products together with their rounding errors, on NumPy arrays and kernel nodes alike."""

from typing import Any, TypeVar

T = TypeVar("T", bound=Any)


def two_sum(a: T, b: T) -> tuple[T, T]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def two_product(a: T, b: T) -> tuple[T, T]:
    """Dekker's product of doubles, which needs no FMA. It is exact barring overflow and underflow."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(a: T) -> tuple[T, T]:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high
