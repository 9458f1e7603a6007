import numpy as np
import pytest

import kgen
from kgen.activations import silu, swiglu
from kgen.api import check
from kgen.passes.prepare import prepared


def planted(error):
    """Runs the real kernels, but float32 results for inputs from 1 to 2 are off by `error`."""

    def run(request):
        f = silu
        for _ in request.derivatives[0]:
            f = f.grad
        return lambda x: [f(x) * (1 + error * (x.dtype == "float32") * ((x > 1) & (x < 2))).astype(x.dtype)]

    return run


def test_the_report_names_the_method_and_the_worst_inputs():
    report = silu.check()
    assert report.passed
    assert [verdict.output for verdict in report.verdicts] == ["value", "d/dx"]
    assert all(0.4 < verdict.error <= verdict.bound for verdict in report.verdicts)
    assert "sampled" in str(report)


def test_several_operands():
    report = swiglu.check("float64")
    assert report.passed
    assert len(report.verdicts[0].point) == 2


def test_a_planted_error_is_found():
    (verdict,) = check.check(silu.request(), planted(2e-6), exhaustive=False).verdicts
    assert not verdict.passed
    assert 1 < verdict.point[0] < 2


def test_the_exhaustive_check_finds_a_single_wrong_float():
    relu, wrong = kgen.activations.relu, np.float32(1234.567)

    def run(request):
        f = relu.grad if request.derivatives[0] else relu
        return lambda x: [
            f(x) if x.dtype == "float64" or x[0] > wrong or x[-1] < wrong else f(x) + (x == wrong)
        ]

    report = check.check(relu.request(), run, exhaustive=True)
    assert (report.passed, report.verdicts[0].point, report.verdicts[0].samples) == (False, (wrong,), 2**32)
    assert "exhaustive" in str(report)


def test_an_exhaustive_check_needs_one_float32_operand():
    with pytest.raises(ValueError, match="one operand"):
        swiglu.check(exhaustive=True)


def test_a_steep_wave_is_not_taken_for_a_jump():
    f = kgen.activation(lambda x: kgen.sin(x))

    def run(request):
        g = f.grad if request.derivatives[0] else f
        return lambda x: [g(x) + np.float32(1e-5) * (x.dtype == "float32") * (x == 1000)]

    request = f.request()
    sweep = check._Sweep(request, 0, *prepared(request.formulas[0], (), request), run)
    error, point = sweep._worst_of_block(int(np.float32(1000).view("uint32")))
    assert error > 100 and point == 1000


@pytest.mark.parametrize("names", [(), ("x",)])
def test_a_wrong_rewrite_is_found(monkeypatch, names):
    """The kernel agrees with the rewritten formula, but that is not the one that was written."""
    other = kgen.activation(lambda x: x / (1 + kgen.exp(-1.001 * x)))
    monkeypatch.setattr(check, "prepared", lambda _, *rest: prepared(other.request().formulas[0], *rest))
    run = other.grad if names else other
    assert not check.check(silu.request(derivatives=(names,)), lambda _: lambda x: [run(x)], False).passed


def test_what_cannot_be_judged_is_counted_apart(monkeypatch):
    request = kgen.activation(lambda x: kgen.cos(kgen.exp(x * x + 1e6))).request()
    monkeypatch.setattr(check.sampling, "line", lambda *_: np.arange(1.0, 200))
    report = check.check(request, lambda _: lambda x: [np.zeros_like(x)], exhaustive=False)
    assert not report.passed
    assert report.undecided > 10 * report.verdicts[0].samples
