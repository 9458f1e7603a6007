"""The fused multiply-add, which NumPy lacks, on one-dimensional arrays. Callers silence the warnings."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kgen.ir.errorfree import two_product, two_sum

Array: TypeAlias = NDArray[Any]


def fma(a: Array, b: Array, c: Array) -> Array:
    """a * b + c, rounded once. The operands have one shape and one type."""
    return _fma32(a, b, c) if a.dtype == np.float32 else _fma64(a, b, c)


def _fma32(a: Array, b: Array, c: Array) -> Array:
    product = np.multiply(a, b, dtype=np.float64)
    total: Array = product + c
    # Rounding twice goes wrong only where the first rounding lands on a tie of the second.
    ties = np.flatnonzero(total.view(np.uint64).astype(np.uint32) << 4 == 0)
    if ties.size:
        total[ties] = _sum_to_odd(product[ties], c[ties].astype(np.float64))
    return total.astype(np.float32)


def _fma64(a: Array, b: Array, c: Array) -> Array:
    product, product_error = two_product(a, b)
    total, total_error = two_sum(product, c)
    rest = total_error + product_error
    ties = np.flatnonzero((rest.view(np.uint64).astype(np.uint32) == 0) & (product_error != 0))
    if ties.size:
        rest[ties] = _sum_to_odd(total_error[ties], product_error[ties])
    result: Array = total + rest
    # A product whose error underflows does no harm beside a much larger addend.
    extreme = np.flatnonzero(~(np.isfinite(result) & (abs(product) + abs(c) > 2.0**-800)))
    if extreme.size:
        result[extreme] = _fma64_rescaled(a[extreme], b[extreme], c[extreme])
    return result


def _fma64_rescaled(a: Array, b: Array, c: Array) -> Array:
    """Works on the mantissas, where nothing overflows or underflows."""
    (a_mantissa, a_exponent), (b_mantissa, b_exponent), (c_mantissa, c_exponent) = map(np.frexp, (a, b, c))
    exponent = a_exponent + b_exponent
    gap = c_exponent - exponent
    product, product_error = two_product(a_mantissa, b_mantissa)
    # Far below the product, all that counts of the addend is its sign.
    total, total_error = two_sum(product, np.ldexp(c_mantissa, np.clip(gap, -200, 200)))
    scaled, error = two_sum(total, _sum_to_odd(total_error, product_error))
    result = np.ldexp(scaled, exponent)
    # A subnormal result was rounded twice: undo a tie that was none.
    dropped = scaled - np.ldexp(result, -exponent)
    false_tie = (abs(dropped) == np.ldexp(1.0, -1075 - exponent)) & (dropped * error > 0)
    result = np.where(false_tie, np.nextafter(result, dropped * np.inf), result)
    result = np.where(~np.isfinite(c) | ((gap > 60) & (c != 0)), c, result)
    return np.where(np.isfinite(product) & (product != 0), result, a * b + c)


def _sum_to_odd(a: Array, b: Array) -> Array:
    """The sum of doubles, with its last bit set if it is inexact, so that it can be rounded again."""
    total, error = two_sum(a, b)
    inexact = abs(error) > 0
    rounded_outwards = inexact & (np.signbit(error) != np.signbit(total))
    odd: Array = ((total.view(np.int64) - rounded_outwards) | inexact).view(np.float64)
    return odd
