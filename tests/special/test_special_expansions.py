"""Every special function's expansions and stated bounds, on every target and type, against flint."""

import math

import numpy as np
import pytest
import scipy.special
from flint import arb
from special_samples import FLOORS, RECORDS, inputs, samples

from kgen import functions as fn
from kgen.functions import special
from kgen.ir.dtypes import DTYPES, FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.node import var
from kgen.ir.ranges import Range
from kgen.numerics.balls import precision
from kgen.numerics.pairs import Pair
from kgen.targets.machine import Machine
from kgen.targets.records import AVX512, PORTABLE, TARGETS

INF, NAN = math.inf, math.nan
each_record = pytest.mark.parametrize("record", RECORDS, ids=repr)
each_dtype = pytest.mark.parametrize("dtype", DTYPES.values(), ids=repr)


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


def run(m, build, x):
    """`build` takes the machine and the variable."""
    node = m.lift(build(m, var("x", m.dtype)))
    assert all(m.target.has(step.op) for step in walk([node]))
    return evaluate([node], {"x": x}, m.target)[0]


def bound_of(m, record, rule, x):
    """One of a record's bounds, which is a number or takes the result and the argument."""
    return (
        run(m, lambda m, x: rule(m, record.expand(m, x), x), x).astype(float) if callable(rule) else rule or 0
    )


def assert_all(holds, x):
    assert holds.all(), x[~holds][:5]


@each_record
@each_dtype
def test_values_keep_the_contract_and_the_stated_error(record, dtype):
    wanted = samples(record, dtype)
    assert np.isfinite(wanted.high).mean() > 0.15
    for target in TARGETS.values():
        m = Machine(dtype, target)
        got = run(m, record.expand, wanted.x)
        is_slope = record.name.endswith("slope") or "less" in record.name
        assert_all(wanted.units(got) <= (6 if is_slope else 4), wanted.x)
        size = np.fmax(
            abs(wanted.high) + bound_of(m, record, record.error_scale, wanted.x), FLOORS[dtype.bits]
        )
        assert_all(wanted.error(got) <= record.error * dtype.epsilon / 2 * size, wanted.x)
        widest = record.range(Range())
        assert_all(~((got < widest.low) | (got > widest.high)), wanted.x)


@each_record
def test_sensitivities_bound_the_slope(record):
    x, value, _, change = samples(record, FLOAT64)
    usual = (np.isfinite(change)) & (abs(value) > 1e-290) & (abs(np.log10(abs(x))) < 290)
    assert record.sensitivity[0] and usual.mean() > 0.15
    for rule in record.sensitivity[0]:
        wanted = (
            change / (1 if rule.relative_argument else abs(x)) / (abs(value) if rule.relative_result else 1)
        )
        bound = bound_of(Machine(FLOAT64, AVX512), record, rule.factor, x)
        resolved = (abs(x) < 2.0**60) | (record.name[0] not in "jy")  # by the step that gave `change`
        assert_all(~(usual & resolved) | (wanted <= bound * 1.0001), x)


@each_record
@each_dtype
def test_a_known_range_changes_nothing(record, dtype):
    x = inputs(dtype, 40)
    everywhere = run(Machine(dtype, AVX512), record.expand, x)
    for low, high in [(0, INF), (-INF, 0), (0.25, 0.75), (5, 1000)]:
        inside = (low < x) & (x < high)
        m = Machine(dtype, AVX512, ranges={var("x", dtype): Range(low, high)})
        got = run(m, record.expand, np.append(x[inside], NAN))
        wanted = np.append(everywhere[inside], NAN)
        np.testing.assert_allclose(got, wanted, rtol=2 * dtype.epsilon, atol=FLOORS[dtype.bits])


SCIPY = {
    "lgamma": lambda x: scipy.special.gammaln(np.where(x == -INF, INF, x)),
    "lambertw": lambda x: np.where(x < -1 / math.e, NAN, scipy.special.lambertw(x).real),
    # SciPy gives NaN at an infinity, where these have limits.
    "i0": lambda x: np.where(np.isinf(x), INF, scipy.special.i0(x)),
    "i1": lambda x: np.where(np.isinf(x), x, scipy.special.i1(x)),
    **{
        name: lambda x, name=name: np.where(
            (x if "y" in name else abs(x)) == INF, 0, getattr(scipy.special, name)(x)
        )
        for name in ("j0", "j1", "y0", "y1")
    },
}


@pytest.mark.parametrize("name", fn.SPECIAL)
@each_dtype
def test_special_values_agree_with_scipy(name, dtype):
    x = np.array([0, -0.0, 0.5, 1, 2, 3, 1000, INF, -0.5, -1, -2, -1000, -INF, NAN])
    wanted = (SCIPY.get(name) or getattr(scipy.special, name))(x).astype(dtype.numpy)
    for target in TARGETS.values():
        got = run(Machine(dtype, target), fn.SPECIAL[name].expand, x)
        np.testing.assert_allclose(got, wanted, rtol=max(8 * dtype.epsilon, 1e-12), atol=0)


@each_dtype
def test_whole_answers_are_exact(dtype):
    n = np.arange(1, 12 if dtype.bits == 32 else 19)
    cases = [(special.gamma, n, [math.factorial(k - 1) for k in n]), (special.lgamma, [1, 2], 0)]
    cases += [(record, [0], 1) for record in (special.i0, special.i0e, special.j0, special.erfcx)]
    cases += [(special.ndtr, [0], 0.5), (special.ndtri, [0.5], 0)]
    for target in TARGETS.values():
        for record, x, wanted in cases:
            np.testing.assert_array_equal(run(Machine(dtype, target), record.expand, x), wanted, record.name)


@pytest.mark.parametrize("record", [record for record in RECORDS if record.expand_pair], ids=repr)
@pytest.mark.parametrize("target", [AVX512, PORTABLE], ids=repr)
def test_pairs_keep_over_ninety_bits(record, target):
    m, high = Machine(FLOAT64, target), inputs(FLOAT64, 20)
    high = high[abs(np.log2(abs(high))) < 300]
    low = high * np.random.default_rng(0).uniform(-(2.0**-54), 2.0**-54, len(high))
    y = record.expand_pair(m, Pair(m, var("high", FLOAT64), var("low", FLOAT64)))
    scale = record.error_scale(m, y.high, var("high", FLOAT64)) if record.error_scale else 0
    *got, scales = evaluate([y.high, y.low, m.lift(scale)], {"high": high, "low": low}, target)
    compared = declined = 0
    with precision(400):
        for a, b, c, d, scale in zip(*(each.tolist() for each in (high, low, *got, scales)), strict=True):
            wanted = record.exact(arb(a) + b)
            if abs(wanted) > 1e-270 and abs(wanted) < 1e270:
                assert math.isnan(c) or abs(arb(c) + d - wanted) < (abs(wanted) + scale) * 2.0**-91, a
                compared, declined = compared + 1, declined + math.isnan(c)
    assert compared > 20 and declined < compared / 5
