"""The certifier accepts right plans, and finds each planted error where it was planted."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from kgen import functions as fn
from kgen.certify.certifier import Certifier
from kgen.certify.contract import Contract, ulp
from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.ir.node import const, maximum, select
from kgen.ir.ranges import Range
from kgen.plan.emit import emit
from kgen.plan.methods import Direct, Guarded, Substitute
from kgen.plan.plan import Interval, Plan
from kgen.plan.program import X
from kgen.plan.symmetry import Symmetry
from kgen.search.choose import choose
from kgen.targets.machine import Machine
from kgen.targets.records import TARGETS

INF = math.inf
GELU = X * fn.erfc(-X / fn.sqrt(2)) / 2


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def machine(dtype=FLOAT32, target="avx512"):
    return Machine(dtype, TARGETS[target], relaxed=True)


@cache
def chosen(function, dtype=FLOAT32, target="avx512"):
    return choose(function, machine(dtype, target), Contract(dtype))


def gaps(function, plan, dtype=FLOAT32, marks=()):
    findings = Certifier(function, machine(dtype), Contract(dtype), marks).certify(plan)
    return [gap for finding in findings for gap in finding.open]


def gaps_of(function, method, low, high, dtype=FLOAT32, marks=()):
    return (
        Certifier(function, machine(dtype), Contract(dtype), marks).finding(Interval(low, high, method)).open
    )


def holds(spans, x):
    return any(low <= x <= high for low, high in spans)


def with_usual(plan, method):
    intervals = [
        replace(each, method=method) if each.method == plan.usual else each for each in plan.intervals
    ]
    return replace(plan, usual=method, intervals=tuple(intervals))


@pytest.mark.parametrize(("function", "dtype"), [(fn.tanh(X), FLOAT32), (GELU, FLOAT32), (GELU, FLOAT64)])
def test_every_float_is_proved_or_enumerated(function, dtype):
    plan = chosen(function, dtype).plan
    assert not any(isinstance(each.method, Guarded) for each in plan.intervals)
    assert gaps(function, plan, dtype) == []


@pytest.mark.parametrize(
    ("function", "dtype", "x", "kind"),
    [
        (GELU, FLOAT32, -1, "polynomials"),
        (GELU, FLOAT32, -4.9, "raised to the power"),
        (fn.exp(-11 * (X - 2) * (X - 2)), FLOAT32, 2, "tilted"),
        (select(X > 0, X * fn.tanh(X), fn.expm1(X) * fn.sigmoid(2 * X)), FLOAT32, 0.1, "split"),
        (select(X > 0, X * fn.tanh(X), fn.expm1(X) * fn.sigmoid(2 * X)), FLOAT32, -0.1, "split"),
        (fn.atan(fn.sinh(X)), FLOAT64, 1, "polynomials"),
    ],
)
def test_one_wrong_polynomial_opens_its_piece_alone(function, dtype, x, kind):
    plan = chosen(function, dtype).plan
    table, rows = plan.usual, list(plan.usual.coefficients)
    assert kind in str(table)
    spans = [(max(each.low, each.arm.low), min(each.high, each.arm.high)) for each in table.pieces]
    row, (low, high) = next(each for each in enumerate(spans) if holds([each[1]], x))
    rows[row] = tuple(dtype.round(term * (1 + 24 * dtype.epsilon)) for term in rows[row])
    found = gaps(function, with_usual(plan, replace(table, coefficients=tuple(rows))), dtype)
    assert holds(found, x)
    assert all(low - 1e-5 * abs(low) <= end <= high + 1e-5 * abs(high) for gap in found for end in gap)


def test_a_steep_piece_is_refused_on_the_usual_path():
    plan = chosen(GELU).plan
    longer = range(plan.usual.unfactored.start - 1, plan.usual.unfactored.stop)
    assert holds(gaps(GELU, with_usual(plan, replace(plan.usual, unfactored=longer))), -4.9)


def test_the_bound_is_above_the_error_of_every_float_in_a_binade():
    x = np.arange(*np.float32([1, 2]).view("int32"), 5, dtype="int32").view("float32").astype(float)
    choice = chosen(fn.tanh(X))
    (y,) = evaluate([emit(choice.plan, machine())], {"x": x}, TARGETS["avx512"])
    worst = np.max(np.abs(y - np.tanh(x)) / ulp(np.tanh(x), FLOAT32))
    for units, is_open in ((0.99 * worst, True), (1.5 * worst, False)):
        certifier = Certifier(fn.tanh(X), machine(), Contract(FLOAT32, units=units))
        assert bool(certifier.finding(Interval(1, 2, choice.plan.usual)).open) is is_open


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=repr)
def test_a_spike_between_any_samples_is_found(dtype):
    spiked = (
        fn.tanh(X)
        + fn.exp(-((X - Fraction(1234, 1000)) * 10**5) * ((X - Fraction(1234, 1000)) * 10**5)) / 1000
    )
    assert holds(gaps(spiked, chosen(fn.tanh(X), dtype).plan, dtype), 1.234)


@pytest.mark.parametrize(
    ("function", "level", "low", "wrong_at"),
    [
        (maximum(fn.sin(X) - Fraction(95, 100), 0), 0, 2000.0, 2904.40234375),
        (fn.tanh(X), 1, 7.0, 7.0),
        (fn.exp(-X) + fn.exp(-(X - 2**40) * (X - 2**40) / 2**70), 0, 100.0, 2.0**40),
        (select(X > 2**100, 2, fn.tanh(X)), 1, 20.0, 2.0**101),
        (fn.tanh(X) + 0 * fn.sqrt(2**50 - X), 1, 20.0, 2.0**51),
    ],
)
def test_a_constant_is_a_fit_too(function, level, low, wrong_at):
    assert holds(gaps_of(function, Substitute(const(level), "planted"), low, INF), wrong_at)


@pytest.mark.parametrize(
    "jump", [select(X > 2**100, 2**100, 0), fn.floor(X / 2**100) * 2**100], ids=["choice", "step"]
)
def test_a_jump_far_out_is_not_hidden_by_its_slope(jump):
    assert holds(gaps_of(X + jump, Substitute(X, "planted"), 20.0, INF), 2.0**101)


def test_an_asymptote_holds_out_to_the_largest_double():
    assert gaps_of(fn.softplus(X), Substitute(X, "x"), 40.0, INF, FLOAT64) == ()
    assert holds(gaps_of(fn.softplus(X), Substitute(X, "x"), 25.0, INF, FLOAT64), 25)


def test_a_false_symmetry_is_refused():
    nearly_odd = fn.tanh(X) + fn.exp(-(X + 5) * (X + 5) * 100) / 1000
    assert holds(gaps(nearly_odd, chosen(fn.tanh(X)).plan), 5)
    assert holds(gaps(fn.sin(X), Plan.of(Direct(fn.sin(X)), Symmetry(-1, positive=True))), 4)


@pytest.mark.parametrize(
    ("function", "wrong_at", "right_at"),
    [
        (fn.exp(X) - 1, 1e-3, 3),  # cancellation
        (X * X / (1 + X * X), 1e25, 1e10),  # an overflow on the way
        (fn.sqrt(fn.exp(X)), -120, -60),  # an underflow on the way
        (fn.exp(X - 60), 0.01, 100),  # a rounded argument
        (fn.cos(3 * X), 1e6, 0.1),  # an error of second order, at the crests
    ],
)
def test_the_formula_itself_is_open_where_it_rounds_badly(function, wrong_at, right_at):
    found = gaps(function, Plan.of(Direct(function)))
    assert holds(found, wrong_at) and not holds(found, right_at)


def test_a_zero_over_zero_divides_out_of_the_model():
    series = Substitute(1 - X * X / 6, "a series")
    assert gaps_of(fn.sin(X) / X, series, -0.03125, 0.03125) == ()
    assert holds(gaps_of(fn.sin(X) / X, series, -0.25, 0.25), 0.25)


def test_a_single_wrong_float_is_enumerated():
    function = select(X <= 3, X, 2 * X)
    assert gaps_of(function, Substitute(2 * X, "one arm"), 3.0, 9.0, marks=[3.0]) == ((3, 3),)
    assert gaps_of(function, Substitute(2 * X, "one arm"), 3.0, 9.0) == ((3, 3),)


def test_a_method_may_not_leave_the_span_that_it_assumes():
    assert holds(gaps_of(fn.exp(X), Direct(fn.exp(X), Range(-1, 1)), -1.0, 200.0), 150)
    table = chosen(fn.tanh(X)).plan.usual
    assert holds(gaps_of(fn.tanh(X), table, 0.0, 40.0), 30)


def test_a_value_that_the_reference_cannot_settle_is_not_passed():
    function = fn.cos(fn.exp(X))
    assert gaps_of(function, Substitute(const(0), "planted"), 2.0**80, 2.0**80) == ((2.0**80, 2.0**80),)


def test_plans_are_data():
    first, second = (choose(GELU, machine(), Contract(FLOAT32)).plan for _ in range(2))
    assert first == second and hash(first) == hash(second) and first is not second
