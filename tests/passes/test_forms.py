"""Which forms the compiler chooses, and what it reports about them."""

import math
import subprocess
import sys

import numpy as np
import pytest

import kgen
from kgen import activations
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.ops import Op
from kgen.passes.pipeline import lower
from kgen.targets.cost import usual_path
from kgen.targets.records import TARGETS


def output(f, target="avx512"):
    return lower(f.request(target=target))[0].outputs[0]


def operations(f, target="avx512"):
    return sum(bool(node.args) for node in usual_path(output(f, target)))


@pytest.mark.parametrize(("target", "most"), [("avx512", 24), ("avx2", 36), ("neon", 32)])
def test_cost_does_not_grow_with_the_formula(target, most):
    """Step by step it takes 60 operations or more. AVX2's fast tables are short, and so need more terms."""
    serf = kgen.activation(lambda x: x * math.erf(math.log(1 + math.exp(x))))
    assert max(operations(serf, target), operations(serf.grad, target)) <= most


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
@pytest.mark.parametrize(
    ("f", "envelope"),
    [
        (activations.mish, "exp(x)"),
        (activations.mish.grad, "exp(x)"),
        (kgen.activation(lambda x: x * math.tanh(math.log(1 + 1 / (1 + math.exp(2 * x))))), "exp(-2*x)"),
        (activations.gelu.grad, "exp(-0.5*x*x)"),
    ],
)
def test_a_fading_tail_needs_no_rare_path_in_float64(f, envelope, target):
    kernel, report = lower(f.request(target=target, dtype=kgen.ir.dtypes.FLOAT64))
    assert f"{envelope} times a quotient" in str(report) and report.verdicts[0].passed
    assert Op.RARELY not in {node.op for node in walk(kernel.outputs)}


def test_a_shifted_tail_survives_flush_to_zero():
    torch = pytest.importorskip("torch")
    f, x = kgen.activation(lambda x: x * math.tanh(math.log(1 + math.exp(x + 12)))), np.float32([-88])
    f(x)  # compiles with subnormals on
    assert torch.set_flush_denormal(True)
    try:
        y = f(x)
    finally:
        torch.set_flush_denormal(False)
    assert y == pytest.approx(-88 * math.exp(-76), rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("f", "around", "bound"),
    [
        (kgen.activation(lambda x: x * x / (1 + math.exp(x)) ** 2), 1.8986048, 4),
        (kgen.activation(lambda x: math.tanh(math.log(1 + math.exp(1.702 * x)))).grad, 17.11065, 8),
        (kgen.activation(lambda x: x * (1 + math.erf(x - 2.5))).grad, 0.0010288897, 8),
        (kgen.activation(lambda x: math.erfc(-x) * math.cos(2 * x)).grad, -7.2067704, 8),  # a crest
        (kgen.activation(lambda x: kgen.softplus(math.asinh(x))), -7.767687, 4),
    ],
)
def test_inputs_beside_and_between_patches(f, around, bound):
    x = (np.float32(around).view("int32") + np.arange(-50_000, 50_000, dtype="int32")).view("float32")
    (y,) = evaluate([output(f, "avx2")], {"x": x}, TARGETS["avx2"])
    want, slope = f.value_and_grad(x.astype("float64"))
    unit = np.maximum(np.abs(np.spacing(want.astype("float32"))), np.abs(slope * np.spacing(x)))
    assert np.max(np.abs(y - want) / unit) <= bound


def test_a_part_of_a_larger_formula_is_fitted_whole():
    gated = kgen.activation(lambda x, bias, up: activations.mish(x + bias) * up)
    assert operations(gated) <= operations(activations.mish) + 24  # with the guard; unfitted, it is over 60


def test_a_formula_that_needs_no_repair_gets_none():
    assert [node.op for node in walk([output(activations.relu)]) if node.args] == [Op.MAX]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("name", "low", "high"), [("tanh", -1, 1), ("sigmoid", 0, 1), ("softplus", 0, math.inf)]
)
@pytest.mark.parametrize("tolerance", [None, 1e-3])
def test_bounded_functions_stay_in_range(name, low, high, target, tolerance):
    f = getattr(activations, name)
    node = output(f.approximate(tolerance) if tolerance else f, target)
    (y,) = evaluate([node], {"x": np.linspace(-20, 20, 100_001)}, TARGETS[target])
    assert low <= y.min() and y.max() <= high


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4])
def test_approximate_keeps_its_tolerance_and_is_cheaper(tolerance):
    mish, rough = activations.mish, activations.mish.approximate(tolerance)
    x = np.concatenate([np.linspace(-40, 40, 200_001), [-3e38, -1e9, 1e9, 3e38]]).astype("float32")
    for precise, quick in ((mish, rough), (mish.grad, rough.grad)):
        want = precise(x.astype("float64"))
        assert np.max(np.abs(quick(x) - want) / np.maximum(1, np.abs(want))) <= tolerance
    assert np.array_equal(rough(np.float32([-np.inf, np.inf, np.nan])), [0, np.inf, np.nan], equal_nan=True)
    assert operations(rough) < operations(mish)


def test_another_process_gets_the_same_kernel():
    script = (
        "import kgen; from kgen.passes.pipeline import lower\n"
        "for f in kgen.activations.gelu.grad, kgen.activations.swiglu.grad:\n"
        "    print(lower(f.request(target='avx2'))[0].outputs[0].digest.hex())"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.split() == [
        output(f, "avx2").digest.hex() for f in (activations.gelu.grad, activations.swiglu.grad)
    ]


def test_explain_says_what_is_proved_enumerated_and_guarded():
    proved, guarded = (
        kgen.activation(f).explain() for f in (lambda x: x / (1 + x * x), lambda x: math.cos(3 * x + 1))
    )
    assert "proved" in proved and "enumerated" in proved and "guarded" not in proved
    assert "guarded" in guarded


def test_a_long_formula_is_lowered():
    def long(x):
        y = x
        for step in range(2500):
            y = y * 0.999 + x / (step + 2)
        return y

    f = kgen.activation(long)
    kernel, _ = lower(f.request(dtype=kgen.ir.dtypes.FLOAT64, derivatives=((), ("x",))))
    assert evaluate(kernel.outputs, {"x": np.array([2.0])}, kernel.target) == pytest.approx(
        [long(2.0), long(1.0)]
    )


@pytest.mark.parametrize("target", ["avx2", "neon"])
def test_the_steep_edges_of_wide_pieces(target):
    x = np.arange(*np.float32([-3, -7]).view("int32"), 7, dtype="int32").view("float32")
    (y,) = evaluate([output(activations.gelu, target)], {"x": x}, TARGETS[target])
    want, slope = activations.gelu.value_and_grad(x.astype("float64"))
    assert np.max(np.abs((y - want) / (slope * np.spacing(x)))) <= 4


@pytest.mark.parametrize("name", ["lisht", "tanhshrink"])
def test_every_float_of_a_stretch_where_quotients_round_badly(name):
    x = np.arange(*np.float32([7, 7.5]).view("int32"), dtype="int32").view("float32")
    (y,) = evaluate([output(getattr(activations, name), "avx2")], {"x": x}, TARGETS["avx2"])
    wide = x.astype("float64")
    want = wide * np.tanh(wide) if name == "lisht" else wide - np.tanh(wide)
    assert np.max(np.abs(y - want) / np.spacing(x)) <= 4
