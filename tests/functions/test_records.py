"""The mathematics in each record: derivatives, definitions, ranges, domains and spellings."""

import importlib
import itertools
import math
import operator

import numpy as np
import pytest
from flint import arb
from function_samples import NAMES, variables

from kgen import functions as fn
from kgen.functions.common import LN2, LN10, PI
from kgen.ir.graph import walk
from kgen.ir.node import const, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics.balls import evaluate, precision
from kgen.numerics.pairs import midpoint

RECORDS = [function for function in fn.FUNCTIONS.values() if function.arity]
each_function = pytest.mark.parametrize("function", RECORDS, ids=repr)
SIZES = [1e-9, 0.31, 0.83, 1.27, 2.9, 7.13, 33.3]
NUMBERS = [*SIZES, *(-size for size in SIZES)]


@pytest.fixture(autouse=True)
def ample_precision():
    with precision(600):
        yield


def points(function, numbers=NUMBERS):
    """Those where the function is defined."""
    grid = itertools.product(map(arb, numbers), repeat=function.arity)
    return [point for point in grid if function.exact(*point).is_finite()]


def value(node, point):
    return evaluate([node], {name: [ball] for name, ball in zip(NAMES, point, strict=False)})[node][0]


@each_function
def test_partials_match_differences(function):
    step, compared = arb(2) ** -150, 0
    partials = function.partials(*variables(function))
    for point, (place, partial) in itertools.product(points(function), enumerate(partials)):
        after, before = (
            function.exact(*point[:place], point[place] + h, *point[place + 1 :]) for h in (step, -step)
        )
        slope = (after - before) / (2 * step)
        if slope.is_finite() and abs(slope) < 1 / step.sqrt():
            compared += 1
            assert abs(value(partial or const(0), point) - slope) < 1e-30 * abs(slope) + 1e-120, point
    assert compared >= 4


@pytest.mark.parametrize(("p", "by_x", "by_p"), [(2, 0, 0), (1, 1, 0), (0, 0, 0)])
def test_the_partials_of_a_power_of_zero(p, by_x, by_p):
    partials = fn.power.partials(var("x"), var("y"))
    assert [value(partial, (arb(0), arb(p))) for partial in partials] == [by_x, by_p]


@pytest.mark.parametrize("function", [function for function in RECORDS if function.definition], ids=repr)
def test_definitions_are_the_same_function(function):
    definition = function.definition(*variables(function))
    for point in points(function, [*NUMBERS, 0, 1, -1, 2.5, -3.5, -4]):
        wanted = function.exact(*point)
        assert abs(value(definition, point) - wanted) < 1e-60 * (abs(wanted) + 1e-60), point


@each_function
def test_definitions_lead_to_functions_that_have_a_pair_expansion(function):
    waiting = {function}
    for _ in range(4):
        formulas = [f.definition(*variables(f)) for f in waiting if not f.expand_pair]
        waiting = {node.value for node in walk(formulas) if node.op is Op.CALL}
    assert not waiting


@each_function
def test_ranges_hold_every_value(function):
    ends = [-math.inf, -1e300, -3, -1, -0.5, 0, 0.5, 1, 2, 1e300, math.inf]
    spans = [Range(*pair) for pair in itertools.combinations_with_replacement(ends, 2)]
    spans = spans if function.arity == 1 else spans[::3]
    values = [(point, function.exact(*point)) for point in points(function, [*NUMBERS[::2], *ends[2:-2]])]
    values = [([float(ball) for ball in point], result) for point, result in values]
    for chosen in itertools.product(spans, repeat=function.arity):
        claimed = function.range(*chosen)
        for point, result in values:
            if all(span.low <= x <= span.high for x, span in zip(point, chosen, strict=True)):
                assert not (result < claimed.low or result > claimed.high), (chosen, point)


@each_function
def test_undefined_is_where_there_is_no_value(function):
    for point in itertools.product(map(arb, [*NUMBERS, 3]), repeat=function.arity):
        undefined = function.undefined and value(function.undefined(*variables(function)), point)
        assert bool(undefined) != function.exact(*point).is_finite(), point


@each_function
def test_exact_takes_any_ball(function):
    huge = arb(2) ** 4096
    with precision(64):
        for point in itertools.product([huge, -huge, 1 / huge, arb(0), arb(0, 1)], repeat=function.arity):
            assert isinstance(function.exact(*point), arb)
        assert not function.exact(*[arb.nan()] * function.arity).is_finite()


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (fn.floor, [1]),
        (fn.ceil, [1]),
        (fn.trunc, [1]),
        (fn.round, [0.5]),
        (fn.sign, [0]),
        (fn.atan2, [0, -1]),
    ],
)
def test_a_ball_across_a_jump_is_undecided(function, point):
    assert function.jumps
    assert not function.exact(*[arb(x, 1e-9) for x in point]).is_finite()


@pytest.mark.parametrize("function", [function for function in RECORDS if function.parity], ids=repr)
def test_parity(function):
    for (x,) in points(function):
        assert function.exact(-x).overlaps(function.parity * function.exact(x))


@pytest.mark.parametrize("library", ["math", "numpy", "sympy", "scipy", "torch", "jax"])
def test_spellings_name_the_same_function(library):
    module = pytest.importorskip(library)
    for submodule in {"sympy": ["codegen.cfunctions"], "jax": ["scipy.special"]}.get(library, []):
        importlib.import_module(f"{library}.{submodule}")
    wrap = module.tensor if library == "torch" else float
    for function in RECORDS:
        for path in [name.partition(".")[2] for name in function.spellings if name.startswith(f"{library}.")]:
            for point in points(function, [0.75, -0.625, 2.5]):
                got = operator.attrgetter(path)(module)(*[wrap(float(ball)) for ball in point])
                np.testing.assert_allclose(float(got), float(function.exact(*point)), rtol=1e-5, err_msg=path)


def test_the_constants_are_right_to_their_last_digit():
    for written, exact in [(PI, arb.pi()), (LN2, arb.const_log2()), (LN10, arb.const_log10())]:
        assert abs(written - midpoint(exact)) < 1e-79
