"""Lowered kernels against an independent exact reference. The evaluator stands in for every target."""

import math

import exact
import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import kgen
from kgen.ir.dtypes import DTYPES
from kgen.ir.evaluate import evaluate
from kgen.passes.pipeline import lower
from kgen.targets.records import TARGETS

FROM_PAPERS = {
    "planck": lambda m: lambda x: x**3 / (m.exp(x) - 1),
    "einstein_heat": lambda m: lambda x: x * x * m.exp(x) / (m.exp(x) - 1) ** 2,
    "log_normal_cdf": lambda m: lambda x: m.log((1 + m.erf(x / math.sqrt(2))) / 2),
    "inverse_sinh": lambda m: lambda x: m.log(x + m.sqrt(x * x + 1)),
    "spherical_bessel": lambda m: lambda x: m.sin(x) / (x * x) - m.cos(x) / x,
    "steep_gate": lambda m: lambda x: 1 / (1 + m.exp(-25 * (x - 4))),
    "gelu": lambda m: lambda x: x * (1 + m.erf(x / math.sqrt(2))) / 2,
    "mish": lambda m: lambda x: x * m.tanh(m.log(1 + m.exp(x))),
    "log_mean": lambda m: lambda x, y: (x - y) / (m.log(x * x) - m.log(y * y)),
    "goldman_flux": lambda m: lambda x, c: x * (c - 2 * m.exp(-x)) / (1 - m.exp(-x)),
    "soft_exponential": lambda m: lambda x, a: (m.exp(a * x) - 1) / a + a,
    "boltzmann_mean": lambda m: lambda x, y: (x * m.exp(x) + y * m.exp(y)) / (m.exp(x) + m.exp(y)),
}
SETTINGS = [(dtype, target) for target in TARGETS for dtype in DTYPES]


def measure(define, dtype, target, order, count):
    """The reference's worst error, its input, and how many inputs it judged."""
    f = kgen.activation(define(kgen))
    f = f.within(exact.BOUNDS[dtype][0]) if len(f.operands) > 1 else f
    kernel, _ = lower(f.request(dtype=DTYPES[dtype], target=target, derivatives=(("x",) * order,)))
    columns = [exact.inputs(count, dtype)]
    if len(f.operands) > 1:
        columns = [columns[0].clip(-760, 760), np.random.default_rng(1).uniform(-3, 3, count).astype(dtype)]
    (got,) = evaluate(kernel.outputs, dict(zip(f.operands, columns, strict=True)), kernel.target)
    function = exact.slope(define(exact.BALLS), 0) if order else define(exact.BALLS)
    return exact.worst(function, columns, got)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize(("place", "name"), list(enumerate(FROM_PAPERS)))
def test_formulas_from_papers(place, name, order):
    dtype, target = SETTINGS[(place + 3 * order) % len(SETTINGS)]
    error, point, judged = measure(FROM_PAPERS[name], dtype, target, order, 300)
    assert judged > 100
    assert error <= exact.BOUNDS[dtype][order], point


def extend(texts):
    return st.one_of(
        st.builds("m.{}({})".format, st.sampled_from(exact.NAMES), texts),
        st.builds("({} {} {})".format, texts, st.sampled_from("+-*/"), texts),
        st.builds("({} {} {})".format, st.sampled_from(["1", "2", "0.5"]), st.sampled_from("+-*"), texts),
        st.builds("m.where(x > {}, {}, {})".format, st.sampled_from(["0", "1"]), texts, texts),
    )


LEAVES = st.sampled_from(["x", "m.exp(x)", "m.exp(-x)", "m.tanh(x)", "(x * x)", "(3 * x)"])


@settings(
    max_examples=20, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(extend(st.recursive(LEAVES, extend, max_leaves=3)), st.sampled_from(SETTINGS), st.sampled_from([0, 1]))
def test_random_formulas_never_miss(text, setting, order):
    error, point, judged = measure(lambda m: eval(f"lambda x: {text}", {"m": m}), *setting, order, 100)
    assume(judged > 10)
    assert error <= exact.BOUNDS[setting[0]][order], (text, point)


def test_the_reference_sees_a_naive_evaluation_fail():
    x = exact.inputs(100, "float32")
    with np.errstate(all="ignore"):
        assert exact.worst(lambda x: x.exp() - 1, [x], np.exp(x) - 1)[0] > 1000


def test_a_step_that_overflows_at_the_last_floats():
    f = kgen.activation(lambda x: math.cos(math.log(2 * x)))
    assert f(np.float64([1.5e308])) == pytest.approx(math.cos(math.log(1.5e308) + math.log(2)), rel=1e-11)
