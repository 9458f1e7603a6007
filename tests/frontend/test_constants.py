import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import sympy

from kgen import functions as fn
from kgen.frontend import constant


@pytest.mark.parametrize(
    ("number", "meaning"),
    [
        (0.1, Fraction(1, 10)),
        (2 / 3, Fraction(2, 3)),
        (-998 / 999, Fraction(-998, 999)),
        (0.123456789, Fraction(123456789, 10**9)),
        (1e23, Fraction(10**23)),
        (1e-300, Fraction(1, 10**300)),
        (0.1234567891, Fraction(0.1234567891)),
        (1 / 1001, Fraction(1 / 1001)),
        (0.1 + 0.2, Fraction(0.1 + 0.2)),
        (math.e, Fraction(math.e)),
        (1.7976931348623157e308, Fraction(1.7976931348623157e308)),
        (2**80 + 1, Fraction(2**80 + 1)),
        (True, 1),
        (np.float64(0.1), Fraction(1, 10)),
        (np.float32(0.1), Fraction(float(np.float32(0.1)))),
        (np.array(3), 3),
        (Decimal("0.12345678912345"), Fraction(12345678912345, 10**14)),
        (sympy.Rational(1, 7919), Fraction(1, 7919)),
        (sympy.Float(0.1), Fraction(1, 10)),
        (-math.inf, -math.inf),
    ],
)
def test_meaning(number, meaning):
    assert constant(number).number == meaning


@pytest.mark.parametrize(
    ("number", "meaning"),
    [
        (math.pi, fn.pi()),
        (-math.pi / 180, Fraction(-1, 180) * fn.pi()),
        (math.sqrt(2), fn.sqrt(2)),
        (1 / math.sqrt(2 * math.pi), 1 / fn.sqrt(2 * fn.pi())),
    ],
)
def test_a_well_known_number_means_itself(number, meaning):
    assert constant(number) is meaning


@pytest.mark.parametrize("value", [1j, np.complex64(1), "1.0", None, [1.0], np.ones(2), sympy.Symbol("a")])
def test_only_real_scalars(value):
    with pytest.raises(TypeError):
        constant(value)
