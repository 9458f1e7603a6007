"""The accuracies that every proof rests on, against flint, on every target."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from flint import arb
from function_samples import columns, expected

from kgen import functions as fn
from kgen.certify.calls import accuracy
from kgen.certify.contract import ulp
from kgen.ir.dtypes import DTYPES, FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.ir.node import var
from kgen.ir.ranges import Range
from kgen.ir.text import as_text
from kgen.numerics import balls
from kgen.numerics.balls import precision
from kgen.numerics.fit import with_excess
from kgen.plan.expand import expand
from kgen.plan.program import X
from kgen.plan.waves import find_wave
from kgen.symbolic.differentiate import differentiate
from kgen.targets.machine import Machine
from kgen.targets.records import AVX512, PORTABLE, SCALAR, SCALAR_UNFUSED, TARGETS

SMOOTH = [f for f in fn.FUNCTIONS.values() if f.arity == 1 and not f.jumps and not f.in_units]


@pytest.mark.parametrize("function", SMOOTH, ids=repr)
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=repr)
@np.errstate(all="ignore")
def test_an_expansion_is_as_accurate_as_the_certifier_takes_it_to_be(function, dtype):
    [x], (high, low) = columns(function, dtype), expected(function, dtype)
    slope = expand(function.partials(var("x"))[0], Machine(FLOAT64, PORTABLE), {var("x"): var("x", FLOAT64)})
    moved = (
        np.nan_to_num(np.abs(x * evaluate([slope], {"x": x}, PORTABLE)[0]), posinf=np.inf) * dtype.epsilon / 2
    )
    normal = (np.abs(high) > dtype.tiny) & (np.abs(high) < dtype.max / 2)
    assert normal.sum() > 100
    for m in (
        Machine(dtype, target, relaxed=relaxed)
        for target in (*TARGETS.values(), SCALAR, SCALAR_UNFUSED)
        for relaxed in (False, True)
    ):
        (got,) = evaluate([function.expand(m, var("x", dtype))], {"x": x}, m.target)
        ulps, roundoffs, shift = accuracy(function, dtype, m)
        allowed = np.minimum(ulps * ulp(high, dtype), roundoffs * dtype.epsilon / 2 * np.abs(high))
        share = (np.abs((got - high) - low) / (allowed + (shift * moved if shift else 0)))[normal]
        assert share.max() <= 1, (m, x[normal][share.argmax()])


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=repr)
@pytest.mark.parametrize(
    "call",
    [
        fn.sin(X),
        fn.sin(X / 2 + fn.pi() / 4),
        fn.cos(3 * X),
        fn.sin(Fraction(-7, 10) * X),
        fn.cos(fn.pi() * X),
    ],
    ids=as_text,
)
def test_a_wave_with_an_exact_angle_is_accurate_even_beside_its_zeros(call, dtype):
    wave, random = find_wave(call, Machine(dtype, AVX512), Range(0, 0)), np.random.default_rng(0)
    with precision(256):
        (rate,) = balls.evaluate([slope := differentiate(call.args[0], "x")], {"x": [arb(0)]})[slope]
        x = wave.span.high * random.uniform(-1, 1, 600) ** 5
        quarters = np.rint(x * float(rate) * 4 / np.pi).tolist()
        x = np.float64(np.array([*x, *(float(arb.pi() * n / 4 / rate) for n in quarters)], dtype.numpy))
        high, low = with_excess(balls.evaluate([call], {"x": list(map(arb, x.tolist()))})[call])
    for target, relaxed in product([*TARGETS.values(), SCALAR], (False, True)):
        if find_wave(call, m := Machine(dtype, target, relaxed=relaxed), wave.span):
            (got,) = evaluate([wave.expand(m, var("x", dtype))], {"x": x}, target)
            ulps, roundoffs, _ = accuracy(wave, dtype, m)
            allowed = np.minimum(ulps * ulp(high, dtype), roundoffs * dtype.epsilon / 2 * np.abs(high))
            assert (np.abs((got - high) - low) <= allowed + 2.0**-150).all(), m


def test_an_angle_stays_rounded_if_floats_hit_zeros_that_three_parts_miss():
    assert not find_wave(fn.sin(3 * fn.pi() * X), Machine(FLOAT64, AVX512), Range(0, 0))
