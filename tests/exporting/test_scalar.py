"""The scalar target, on emulated Cortex-M cores and on this CPU."""

import cffi
import numpy as np
import pytest
from board_formulas import CASES, board_with, everyday, of_every_size, programs
from boards import M3, TOOLS
from stream_models import dense
from toolchains import STRICT, require, run

import kgen
from kgen.certify.scatter import errors_at
from kgen.ir.evaluate import evaluate, without_last_resort
from kgen.passes.prepare import prepared
from kgen.runtime.lowering import standalone_kernel
from kgen.targets.records import SCALAR, SCALAR_UNFUSED

CLANG = [
    "clang++",
    "--target=arm-none-eabi",
    "-isystem",
    "/usr/include/newlib",
    "-nostdinc++",
    "-fshort-enums",
]


def assert_is_right(case, x, y):
    """Within the contract, and at an infinity or a NaN what the JIT gives."""
    request = case.f.request(("x", *case.parameters))
    body, contract = prepared(request.formulas[0], (), request)
    parameters, is_finite = {name: np.float32(p) for name, p in case.parameters.items()}, np.isfinite(x)
    points = {name: np.full(is_finite.sum(), p, float) for name, p in parameters.items()}
    errors, _ = errors_at(body, contract, {"x": x[is_finite].astype(float), **points}, y[is_finite])
    assert (errors <= contract.bound).all()
    np.testing.assert_allclose(y[~is_finite], case.f(x[~is_finite], **parameters), rtol=1e-6)


def evaluated(case, x, target):
    kernel = standalone_kernel(case.f.request(("x", *case.parameters), target=target), {})
    with without_last_resort():
        return evaluate(kernel.outputs, {"x": x, **case.parameters}, target)[0]


@pytest.fixture(scope="module")
def m4(tmp_path_factory):
    require(*TOOLS)
    return board_with(CASES, tmp_path_factory.mktemp("m4"), flags=["-O2", *STRICT])


@pytest.mark.parametrize("name", CASES)
def test_a_cortex_m4_is_right_in_little_stack_and_few_instructions(m4, name):
    case, x = CASES[name], of_every_size()
    ours, newlib = programs(m4, name, case)
    y, stack = ours(*case.arrays(x))
    assert_is_right(case, x, y)
    assert 0 < stack <= 512
    for arrays in (case.arrays(everyday(spread)) for spread in (1, 4)):
        np.testing.assert_allclose(newlib(*arrays)[0], ours(*arrays)[0], rtol=1e-5, atol=1e-5)
        assert 10 < ours.instructions(*arrays) <= newlib.instructions(*arrays)


@pytest.mark.parametrize("name", ["gelu", "mish"])
def test_one_variable_takes_little_flash(m4, name):
    assert 200 < m4.flash(f"acts_{name}_f32") <= 3000


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        (SCALAR, {"flags": ["-Os", "-ffast-math"]}),
        (SCALAR, {"flags": ["-Ofast"], "compiler": CLANG}),
        (SCALAR_UNFUSED, {"core": M3}),
    ],
    ids=["size", "clang", "no FPU"],
)
def test_other_builds_give_the_bits_that_were_proved(target, settings, tmp_path):
    require(*TOOLS, *settings.get("compiler", [])[:1])
    cases, x = {name: CASES[name] for name in ("gelu", "acon")}, everyday(4)
    board = board_with(cases, tmp_path, **settings)
    for name, case in cases.items():
        y, _ = programs(board, name, case)[0](*case.arrays(x))
        np.testing.assert_array_equal(y, evaluated(case, x, target))


def test_wide_balls_stay_where_float64_is_not_enough(tmp_path):
    require("g++")
    remainder = kgen.activation(lambda x, a: kgen.exp(a * x) - 1 - a * x - (a * x) ** 2 / 2)
    both = kgen.activation(lambda x, a: (x + a, x * a))
    kgen.export(
        {"remainder": remainder, "both": both}, tmp_path, targets=["scalar"], uniform=["a"], grad=False
    )
    header = (tmp_path / "acts.h").read_text()
    assert "remainder in float32 needs wide balls" in header and "_f64" not in header
    run("g++", *STRICT, "-O1", "-shared", "-fPIC", "acts.cpp", "-o", "acts.so", cwd=tmp_path)
    ffi = cffi.FFI()
    ffi.cdef(
        "float acts_remainder_scalar_f32(float, float);"
        "void acts_both_scalar_f32(float, float, float*, float*);"
    )
    library, pair = ffi.dlopen(str(tmp_path / "acts.so")), ffi.new("float[2]")
    assert library.acts_remainder_scalar_f32(2**-24, 1) == pytest.approx(2**-72 / 6, rel=1e-6, abs=0)
    library.acts_both_scalar_f32(2, 3, pair, pair + 1)
    assert list(pair) == [5, 6]


def test_a_nan_that_a_condition_would_hide_comes_through():
    f = kgen.activation(lambda x, a: kgen.sin(x * x) - x if a > 0 else x)
    kernel = standalone_kernel(f.request(target=SCALAR), {})
    [y] = evaluate(kernel.outputs, {"x": 2, "a": np.array([-1, np.nan])}, SCALAR)
    np.testing.assert_array_equal(y, [2, np.nan])


def test_refusals(tmp_path):
    with pytest.raises(kgen.KgenError, match="Only exports have the target 'scalar'"):
        kgen.activations.relu.check(target="scalar")
    with pytest.raises(kgen.KgenError, match="takes the place of portable"):
        kgen.export([kgen.activations.relu], tmp_path, targets=["scalar", "portable"])
    with pytest.raises(kgen.KgenError, match="has no scalar code"):
        kgen.export({"amp": kgen.stream.Model([dense(1, 1)])}, tmp_path, targets=["scalar"])
