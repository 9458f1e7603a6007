"""Wide balls hold the exact result, and the records' sensitivities bound their slopes."""

import operator

import numpy as np
import pytest
from flint import arb
from function_samples import columns, variables

from kgen import functions as fn
from kgen.ir.dtypes import FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.numerics.balls import precision
from kgen.targets.machine import Machine
from kgen.targets.records import AVX512, PORTABLE
from kgen.wide.steps import step_kernel

STEPS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
STEPS |= {f"call_{f}": f.exact for f in fn.FUNCTIONS.values() if f.expand_pair and f.arity == 1}
SMOOTH = [f for f in fn.FUNCTIONS.values() if f.arity and f.sensitivity]


def random_balls(rng, count):
    high = rng.uniform(1, 2, count) * rng.choice([-1, 1], count)
    low = rng.uniform(-1, 1, count) * 2.0**-53 * rng.choice([0, 1, 1e-40], count)
    exponent = np.round(rng.normal(size=count) * rng.choice([2, 2, 8, 40, 2000], count))
    return [high, low, rng.choice([0, 2.0**-100, 2.0**-60], count), exponent]


def as_arb(high, low, radius, exponent, side=None):
    middle = arb(high) + low
    return (middle + (arb(0, radius) if side is None else side * radius)) * arb(2) ** int(exponent)


@pytest.mark.parametrize("target", [AVX512, PORTABLE], ids=repr)
@pytest.mark.parametrize("name", STEPS)
def test_a_step_s_ball_holds_the_exact_result(name, target):
    kernel, rng = step_kernel(name, target), np.random.default_rng(0)
    operands = [random_balls(rng, 300) for _ in range(len(kernel.inputs) // 4)]
    if len(operands) == 2:  # half of the pairs cancel
        operands[1][0][::2], operands[1][3][::2] = operands[0][0][::2], operands[0][3][::2]
    inputs = dict(zip((x.value for x in kernel.inputs), (part for x in operands for part in x), strict=True))
    results, narrow = np.array(evaluate(kernel.outputs, inputs, target)).T.tolist(), 0
    with precision(4096):
        for lane, result in enumerate(results):
            for side in (-1, 1) if np.isfinite(result).all() and abs(result[3]) < 2**39 else ():
                point = [as_arb(*(float(part[lane]) for part in x), side) for x in operands]
                assert as_arb(*result).overlaps(STEPS[name](*point)), (lane, point, result)
                narrow += result[2] < 2.0**-50
    assert narrow > 200


@pytest.mark.parametrize("function", [f for f in SMOOTH if f.arity == 1], ids=repr)
def test_a_sensitivity_bounds_the_slope(function):
    [x], [variable], m = (
        columns(function, FLOAT64, 40),
        variables(function, FLOAT64),
        Machine(FLOAT64, AVX512),
    )
    x = x[(abs(x) > 1e-30) & (abs(x) < 500)]
    with precision(512):
        values = [[function.exact(arb(p) * (1 + arb(2) ** -150 * k)) for k in (0, 1)] for p in x.tolist()]
        y, slope = np.array([(float(a), float((b - a) * 2**150)) for a, b in values]).T
    is_inside = np.isfinite(slope) & (abs(y) > 1e-300)
    x, y, slope = x[is_inside], y[is_inside], abs(slope / x)[is_inside]
    for rule in function.sensitivity[0]:
        node = (
            rule.factor(m, function.expand(m, variable), variable)
            if callable(rule.factor)
            else m.const(rule.factor)
        )
        bound = evaluate([node], {"x": x}, AVX512)[0] * abs(y) ** rule.relative_result
        assert len(x) > 50 and (slope * abs(x) ** rule.relative_argument <= 1.002 * bound + 1e-300).all()
