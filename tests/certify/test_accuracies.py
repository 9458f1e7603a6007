"""The accuracies that every proof rests on, against flint, on every target."""

import numpy as np
import pytest
from function_samples import columns, expected

from kgen import functions as fn
from kgen.certify.calls import accuracy
from kgen.certify.contract import ulp
from kgen.ir.dtypes import DTYPES, FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.ir.node import var
from kgen.plan.expand import expand
from kgen.targets.machine import Machine
from kgen.targets.records import PORTABLE, SCALAR, SCALAR_UNFUSED, TARGETS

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
