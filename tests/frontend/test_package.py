import inspect
import subprocess
import sys

import numpy as np
import pytest

import kgen

CATALOG = """relu relu3 relu6 leaky_relu elu selu celu gelu gelu_tanh silu mish lisht tanh sigmoid logsigmoid
softplus softsign squareplus hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink snake swiglu
geglu"""


def test_import_and_tracing_load_no_heavy_library():
    script = (
        "import sys, math, kgen;"
        "kgen.activation(lambda x: max(math.erf(x), 0) if x > 1 else kgen.activations.mish(x));"
        "heavy = {'sympy', 'jinja2', 'torch', 'jax', 'scipy', 'flint', 'kgen.runtime.cache'};"
        "print(*heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_public_names():
    assert all(hasattr(kgen, name) for name in [*kgen.__all__, "round", "stream", "__version__"])
    assert inspect.isfunction(kgen.export)
    assert not hasattr(kgen, "zeta")


@pytest.mark.parametrize("name", CATALOG.split())
def test_the_catalog_is_named_and_documented(name):
    f = getattr(kgen.activations, name)
    assert isinstance(f, kgen.Activation) and f.name == name and f.__doc__


def test_dsl_functions_compute_outside_a_formula():
    x = np.array([-2, 0.5, np.nan], np.float32)
    root = kgen.sqrt(2)
    assert type(root) is float and root == 2**0.5
    np.testing.assert_array_equal(kgen.clip(x, max=0), np.minimum(x, 0), strict=True)
    np.testing.assert_array_equal(kgen.where(x > 0, x, 7), np.where(x > 0, x, 7), strict=True)
    np.testing.assert_array_equal(kgen.equal(x, 0.5), x == 0.5, strict=True)
    np.testing.assert_array_equal(kgen.isnan(x), np.isnan(x), strict=True)


def test_a_dsl_function_that_has_run_on_arrays_still_takes_all_else():
    x = np.float32([-2, 0.5])
    for _ in range(2):
        np.testing.assert_array_equal(kgen.maximum(x, 0), np.maximum(x, 0), strict=True)
        np.testing.assert_array_equal(kgen.isnan(x), np.isnan(x), strict=True)
    assert type(kgen.maximum(1, 2)) is float
    assert str(kgen.activation(lambda t: kgen.maximum(np.array(1.0), np.array(2.0)) * t).expr) == "2*t"
