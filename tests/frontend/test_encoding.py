import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy

import kgen
from kgen.frontend import decode, define, encode
from kgen.functions import RECORDS

# Written once, by version 1 of the format. Never regenerate it: it stands for the files that people keep.
STORED = Path(__file__).with_name("definition_v1.json")
NAMES = "exp expm1 log log1p sqrt tanh sinh cosh asinh atan erf erfc sin cos sigmoid softplus sign floor"
NAMES += " tan asin acos acosh atanh log2 log10 exp2 rsqrt cbrt coth sech round ceil trunc"


def sample(x, y=0.1, z=Fraction(1, 7919)):
    """Every operation."""
    condition = ((x < y) & (x <= z)) | ~(x == 1) | kgen.isnan(y)
    arithmetic = abs(-x) + max(x, y) * min(x, np.inf) / kgen.detach(z) - x % y + x**y * sympy.pi
    pairs = kgen.atan2(x, y) + kgen.hypot(x, y) + kgen.copysign(x, y)
    return (
        kgen.where(condition, arithmetic, np.nan),
        pairs,
        *(getattr(kgen, name)(x) for name in NAMES.split()),
    )


def test_a_stored_definition_opens():
    assert decode(json.loads(STORED.read_text())) == define(sample)


def test_the_encoding_is_plain_data():
    x = sympy.Symbol("x", positive=True)
    for definition in (define(sample), define(x**2 + sympy.Integer(10) ** 5000)):
        assert decode(json.loads(json.dumps(encode(definition)))) == definition


def test_a_later_format_or_function_is_refused(monkeypatch):
    data = encode(define(sample))
    with pytest.raises(kgen.KgenError, match="Upgrade"):
        decode(data | {"version": 99})
    monkeypatch.delitem(RECORDS, "erf")
    with pytest.raises(kgen.KgenError, match=r"erf.*Upgrade"):
        decode(data)
