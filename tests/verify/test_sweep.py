"""The sweep finds one wrong result among millions. NumPy in doubles stands in for a correct kernel."""

import inspect
from functools import cache

import numpy as np
import pytest
from verify import sweep as sweeping
from verify.spellings import CATALOG, DSL, SPECIAL
from verify.sweep import CHUNK, sweep, within_bounds

import kgen
from kgen import functions as fn

CORRECT = {
    "exp": (np.exp, np.exp),
    "log": (np.log, lambda x: np.where(x >= 0, 1 / abs(x), np.nan)),
    "sin": (np.sin, np.cos),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
}


@pytest.fixture(scope="module", autouse=True)
def compile_once():
    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr(sweeping, "comparer", cache(sweeping.comparer))
        yield


def kernel(function, at=None, spoil=None):
    def run(x, out):
        out[:] = function(x.astype(np.float64))
        if spoil:
            planted = x.view(np.uint32) == at.view(np.uint32)
            out[planted] = spoil(out[planted])

    return run


def moved(ulps):
    return lambda y: (y.view(np.int32) + ulps).view(np.float32)


@pytest.mark.parametrize("name", CORRECT)
def test_rounded_results_are_half_a_unit_off(name):
    worst = sweep(*map(kernel, CORRECT[name]), DSL[name], True, range(0, 1 << 32, 1 << 25))
    assert 0.49 < worst[0].error < 0.501 and worst[1].error < 0.501


@pytest.mark.parametrize(
    "name, order, at, spoil",
    [
        ("exp", 0, 1.2345678, moved(5)),
        ("exp", 0, 1e-42, moved(5)),
        ("exp", 0, 88.7, moved(-5)),
        ("exp", 0, 1e10, moved(-1)),
        ("exp", 1, 0.01234, moved(9)),
        ("exp", 0, -np.inf, lambda y: 1e-20),
        ("exp", 1, np.nan, lambda y: 0),
        ("log", 0, 1.0000002, moved(5)),
        ("log", 0, 0.0, lambda y: -y),
        ("log", 1, -3.21, lambda y: -1 / 3.21),
        ("log", 1, 3.21, lambda y: np.nan),
        ("sin", 0, 3.1415927, moved(5)),
        ("sin", 0, 1.234e30, moved(-5)),
        ("sin", 1, 2.345, moved(40)),
        ("tanh", 0, 12.345, moved(1)),
    ],
)
def test_one_planted_error_is_found(name, order, at, spoil):
    at, kernels = np.float32(at), list(map(kernel, CORRECT[name]))
    kernels[order] = kernel(CORRECT[name][order], at, spoil)
    worst = sweep(*kernels, DSL[name], True, [0x3F000000, int(at.view(np.uint32)) // CHUNK * CHUNK])
    assert not within_bounds(worst) and worst[1 - order].error < 0.501
    np.testing.assert_equal(np.float32(worst[order].input), at)


def test_every_one_variable_function_has_a_reference():
    catalog = inspect.getmembers(kgen.activations, lambda f: isinstance(f, kgen.Activation))
    assert set(CATALOG) == {name for name, f in catalog if len(f.required) == 1}
    assert set(DSL) == {name for name, record in fn.FUNCTIONS.items() if record.arity == 1}
    assert set(SPECIAL) == {*fn.SPECIAL, "polygamma"}
