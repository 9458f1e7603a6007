import ctypes
import ctypes.util
import sys

import numpy as np
import pytest

from kgen.ir.fused import fma


def hard_operands(dtype, count=40_000):
    """Any bits, short mantissas (which make ties), cancellation, and products at both ends of the range."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)

    def short(low, high):
        mantissa = 1 + sum(
            rng.integers(-1, 2, count) * 2.0 ** -rng.integers(1, info.nmant + 1, count) for _ in "ab"
        )
        return np.ldexp(mantissa * rng.choice([-1, 1], count), rng.integers(low, high, count)).astype(dtype)

    special = np.array(
        [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, -info.max, info.smallest_subnormal], dtype
    )
    a, b = rng.normal(size=(2, count)).astype(dtype)
    low, high = (info.minexp - info.nmant) // 2, info.maxexp // 2
    cases = [
        np.frombuffer(rng.bytes(3 * count * info.bits // 8), dtype).reshape(3, -1),
        np.reshape(np.meshgrid(special, special, special), (3, -1)),
        [a, b, -a * b],
        [short(-2, 2), short(-2, 2), short(-3 * info.nmant, 2 * info.nmant)],
        [short(-2, 2), short(-2, 2), short(info.minexp, info.minexp + 9)],
        [short(low - 2, low + 30), short(low - 2, low + 30), short(2 * low - 2, 2 * low + 60)],
        [short(high - 2, high + 2), short(high - 2, high + 2), short(2 * high - 60, 2 * high - 1)],
    ]
    return np.concatenate(cases, axis=1)


@pytest.mark.parametrize(
    ("dtype", "name", "c_type"), [(np.float32, "fmaf", ctypes.c_float), (np.float64, "fma", ctypes.c_double)]
)
def test_fma_is_the_c_library_s(dtype, name, c_type):
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else ctypes.util.find_library("m"))
    reference = ctypes.CFUNCTYPE(*[c_type] * 4)((name, library))
    with np.errstate(all="ignore"):
        operands = hard_operands(dtype)
        expected = np.array(list(map(reference, *operands.tolist())), dtype)
        got = fma(*operands)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))
