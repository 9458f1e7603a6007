"""Long formulas and many ports, which are compiled in other ways, give the same bits as ever."""

import numpy as np
import pytest

import kgen
from kgen.codegen import loops, parts
from kgen.ir.dtypes import FLOAT64
from kgen.runtime import cache, library
from kgen.runtime.lowering import lowered

rng = np.random.default_rng(0)


def awkward(x, y, z):
    return [kgen.exp(x * y) - z, (kgen.sin(x) - kgen.sin(y)) / (x - y) if x != y else z, x * z]


def afresh(monkeypatch, name):
    """The cache knows nothing of the limits that a test has lowered, so these builds pass it by."""
    monkeypatch.setattr(library, "_loaded", {})
    monkeypatch.setattr(library, "emitter_fingerprint", lambda: cache.emitter_fingerprint() + name)
    return kgen.activation(awkward, name=name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_kernel_in_parts(monkeypatch, dtype):
    x, y = rng.normal(size=(2, 1000)).astype(dtype)
    y[::3], z = x[::3] * dtype(1 + 1e-6), np.exp(x * y)
    x[:4] = 0, np.inf, np.nan, y[3]
    expected = kgen.activation(awkward)(x, y, z)
    for name, limit in {"_LONGEST_USUAL": 50, "_LONGEST_RARE": 20, "_LONGEST_PART": 30}.items():
        monkeypatch.setattr(parts, name, limit)
    f = afresh(monkeypatch, "in_parts")
    assert f.source(dtype).count("apart([&]") > 4
    np.testing.assert_array_equal(f(x, y, z), expected)


def test_ports_that_are_looped_over(monkeypatch):
    """Strided, narrow, uniform and in place; and gradients that are summed along each axis."""
    x, y, z = rng.normal(size=(7, 74))[:, ::-2], rng.normal(size=37).astype("f4"), rng.normal(size=(7, 1))
    dy, usual = tuple(rng.normal(size=(3, 7, 37))), kgen.activation(awkward)
    values, gradients = usual(x, y, z), usual.vjp(dy, x, y, z)
    monkeypatch.setattr(loops, "_MOST_NAMED_ARRAYS", 0)
    f = afresh(monkeypatch, "looped")
    assert "Span::V" in f.source()
    for got, expected in zip(f.vjp(dy, x, y, z), gradients, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-13, atol=1e-13)
    np.testing.assert_array_equal(f(x, y, z, out=(x, np.empty((7, 74))[:, ::2], np.empty((7, 37)))), values)


def test_hundreds_of_outputs():
    x, y = rng.integers(-99, 99, (2, 21)).astype(np.float32)
    f = kgen.activation(lambda x, y: [x * k + y for k in range(200)])
    np.testing.assert_array_equal(f(x, y), [x * k + y for k in range(200)])


@pytest.mark.parametrize("terms", [16, 25], ids=["to prove", "to search"])
def test_a_function_that_is_too_long_is_guarded_and_right(terms):
    f = kgen.activation(lambda x: sum(kgen.sin(k * x) / k for k in range(1, 2 * terms, 2)))
    x = rng.uniform(0.1, 3, 100)
    expected = sum(np.sin(k * x) / k for k in range(1, 2 * terms, 2))
    np.testing.assert_allclose(f(x), expected, rtol=1e-13)
    assert "guarded" in str(lowered(f.request(dtype=FLOAT64))[1])


def test_functions_too_many_to_search_keep_their_contract_and_limits():
    f = kgen.activation(lambda x: [(x + k) / (abs(x) + 1) for k in range(30)] + [kgen.log(1 + x * x)])
    x = np.array([-np.inf, -7, -1e-3, 1e-30, 0.3, 1e30, np.inf, np.nan], np.float32)
    wide = x.astype(float)
    expected = [(wide.clip(-1e99, 1e99) + k) / (abs(wide.clip(-1e99, 1e99)) + 1) for k in range(30)]
    np.testing.assert_allclose(f(x), [*expected, np.log1p(wide * wide)], rtol=5e-7, atol=1e-40)
    assert "proved on" not in str(lowered(f.request())[1])
