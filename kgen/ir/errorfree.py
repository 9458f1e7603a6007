"""Sums and products together with their rounding errors, on NumPy arrays and kernel nodes alike."""

from typing import Any, TypeVar

T = TypeVar("T", bound=Any)


def two_sum(a: T, b: T) -> tuple[T, T]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def two_product(a: T, b: T, fraction_bits: int = 52) -> tuple[T, T]:
    """Dekker's product, which needs no FMA. It is exact barring overflow and underflow."""
    (a_high, a_low), (b_high, b_low) = _halves(a, fraction_bits), _halves(b, fraction_bits)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(a: T, fraction_bits: int) -> tuple[T, T]:
    spread = a * float((1 << (fraction_bits // 2 + 1)) + 1)
    high = spread - (spread - a)
    return high, a - high
