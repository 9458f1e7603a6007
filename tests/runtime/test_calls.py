"""The methods of an Activation."""

import copy
import gc
import inspect
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import kgen


@kgen.activation
def cubic(x, a=2.0):
    """A cube, scaled."""
    return a * x * x * x


@kgen.activation
def rotate(x, y):
    return x - 2 * y, 2 * x + y


X = np.arange(-8, 9, dtype=np.float32)


def twice(call):
    """The first call goes through Python, and the second takes the native shortcut."""
    return call(), call()


def test_value_and_derivatives():
    for value, slope in zip(twice(lambda: cubic(X)), twice(lambda: cubic.grad(X)), strict=True):
        assert_array_equal(value, 2 * X**3, strict=True)
        assert_array_equal(slope, 6 * X**2, strict=True)
    assert_array_equal(cubic.grad.grad(X), 12 * X)
    assert_array_equal(cubic.diff("a")(X), X**3)
    for both in twice(lambda: cubic.value_and_grad(X)):
        assert_array_equal(both, (2 * X**3, 6 * X**2))


def test_operands_go_by_position_or_name():
    for call in (
        lambda: cubic(X, 3),
        lambda: cubic(X, a=3),
        lambda: cubic(x=X, a=3),
        lambda: cubic(a=3, x=X),
    ):
        for result in twice(call):
            assert_array_equal(result, 3 * X**3, strict=True)


@pytest.mark.parametrize(
    ("args", "kwargs", "cause"),
    [((), {}, "missing"), ((X, 1, 2), {}, "too many"), ((X,), {"b": 1}, "'b'"), ((X,), {"x": X}, "multiple")],
)
def test_a_wrong_call_names_the_cause(args, kwargs, cause):
    with pytest.raises(TypeError, match=f"cubic.*{cause}"):
        cubic(*args, **kwargs)


def test_vjp_has_a_gradient_for_each_operand_passed():
    dy = X + 1
    for (dx,) in twice(lambda: cubic.vjp(dy, X)):
        assert_array_equal(dx, dy * 6 * X**2, strict=True)
    for dx, da in twice(lambda: cubic.vjp(dy, X, a=3.0)):
        assert_array_equal(dx, dy * 9 * X**2, strict=True)
        assert da == (dy * X**3).sum() and type(da) is np.float32


def test_bind_applies_after_differentiating():
    assert_array_equal(cubic.bind(a=2)(X), cubic(X))
    assert_array_equal(cubic.diff("a").bind(a=2)(X), X**3)
    with pytest.raises(ValueError, match="bound"):
        cubic.bind(a=5).diff("a")
    with pytest.raises(ValueError, match="no argument 'b'"):
        cubic.bind(b=5)
    with pytest.raises(TypeError):
        cubic.bind(a=X)


@pytest.mark.parametrize("tolerance", [0, -1e-3, 1, float("nan"), "1e-3"])
def test_a_tolerance_is_between_0_and_1(tolerance):
    with pytest.raises(ValueError, match="tolerance"):
        cubic.approximate(tolerance)


def test_sympy_in_and_out():
    x, a = sympy.symbols("x a")
    assert cubic(x, a) == a * x**3
    assert sympy.expand(cubic.grad.bind(a=1)(x)) == 3 * x**2
    assert cubic.vjp(sympy.Integer(5), x)[0].expand() == 30 * x**2
    assert {str(symbol) for symbol in cubic.grad.expr.free_symbols} == {"x", "a"}
    assert "x^{3}" in cubic._repr_latex_()


def test_several_outputs():
    y = X[::-1].copy()
    for result in twice(lambda: rotate(X, y)):
        assert type(result) is tuple
        assert_array_equal(result, (X - 2 * y, 2 * X + y))
    values, slopes = rotate.value_and_grad(X, y)
    assert_array_equal(values, rotate(X, y))
    assert_array_equal(slopes, (np.ones(17), np.full(17, 2)))
    for gradients in (rotate.vjp((X, y), X, y), rotate.vjp(X, y, X, y), rotate.vjp(np.stack([X, y]), X, y)):
        assert_array_equal(gradients, (X + 2 * y, y - 2 * X))
    with pytest.raises(ValueError, match="each output: 2, not 1"):
        rotate.vjp((X,), X, y)


def test_stacked_upstream_gradients_are_not_taken_for_the_first():
    f = kgen.activation(lambda x, y=1.0: rotate(x, y))
    dx, dy = f.vjp(np.stack([X, 2 * X]), X, X)
    assert_array_equal((dx, dy), (5 * X, 0 * X))
    assert kgen.activation(lambda x=1.0: x).vjp(X) == ()


def test_check_measures_the_compiled_kernels():
    report = cubic.check(target="portable")
    assert report.passed and report.target == "portable"
    assert [verdict.output for verdict in report.verdicts] == ["value", "d/dx"]


def test_several_outputs_in_place():
    x, y = X.copy(), X[::-1].copy()
    expected = rotate(x, y)
    assert rotate(x, y, out=(x, y))[1] is y
    assert_array_equal((x, y), expected)
    rows, numbers = np.empty((2, 17), np.float32), np.empty(2)
    rotate(X, X[::-1], out=rows), rotate(1.0, 2.0, out=numbers)
    assert_array_equal(rows, expected)
    assert numbers.tolist() == [-3, 4]


def test_more_operands_than_a_ufunc_has_room_for():
    states, constants = sympy.symbols("s:17"), sympy.symbols("c:46")
    rates = [sum(c * states[(i + j) % 17] for j, c in enumerate(constants[i::17])) for i in range(17)]
    f = kgen.activation(sympy.Matrix(rates), args=[*states, *constants], name="cell")
    rng = np.random.default_rng(0)
    operands = [*rng.integers(0, 9, (17, 50)).astype(float), *map(float, range(46))]
    assert_array_equal(f(*operands), sympy.lambdify([*states, *constants], rates)(*operands))
    with pytest.raises(kgen.KgenError, match="64"):
        _ = f.ufunc


def test_it_describes_itself():
    assert str(inspect.signature(cubic)) == "(x, a=2.0)"
    assert str(inspect.signature(cubic.bind(a=1).grad)) == "(x)"
    assert (cubic.__name__, cubic.__doc__) == ("cubic", "A cube, scaled.")
    assert "kgen_loop" in cubic.source() and "float64x2_t" in cubic.source("float64", "neon")
    assert "cubic_grad" in cubic.explain()
    cubic(X)
    assert "backward" in cubic.vjp.__doc__ and "dy" in inspect.signature(cubic.vjp).parameters


def test_pickles_and_copies_by_content():
    f = cubic.diff("a").bind(a=3).approximate(1e-3)
    for twin in (pickle.loads(pickle.dumps(f)), copy.deepcopy(f)):
        assert twin == f and hash(twin) == hash(f) and twin != cubic
        assert (twin.by, twin.bound, twin.tolerance) == (("a",), {"a": 3}, 1e-3)
    assert_array_equal(pickle.loads(pickle.dumps(cubic))(X), cubic(X))
    restore, (version, *state) = f.__reduce__()
    with pytest.raises(kgen.KgenError, match="pickled in format"):
        restore(version + 1, *state)


def test_scipy_takes_it():
    from scipy import LowLevelCallable, integrate, optimize

    x = X.astype(float)
    assert_allclose(optimize.curve_fit(cubic, x, 1.5 * x**3 + 1e-9 * x)[0], [1.5])
    assert integrate.quad(LowLevelCallable(cubic.cfunc()), 0, 2)[0] == pytest.approx(8)


def test_numba_takes_the_cfunc():
    numba = pytest.importorskip("numba")
    scalar = cubic.cfunc()
    assert numba.njit(lambda x: scalar(x) + 1)(3.0) == 55


def test_a_million_calls_leak_nothing():
    out, large, dy = np.empty_like(X), np.ones(1 << 14, np.float32), X + 1

    def work(repeats):
        for _ in range(repeats):
            cubic(X), cubic(X, out=out), cubic(X, a=3.5), cubic.vjp(dy, X, 3.5), cubic.value_and_grad(X)
        for _ in range(repeats // 100):
            cubic(large), cubic([1.0]), cubic(1.5), cubic.ufunc(X)
            with pytest.raises(ValueError):
                cubic(X, large)

    def counts():
        gc.collect()
        return [
            sys.getrefcount(item) for item in (X, out, X.dtype, cubic, cubic.routine(("x",)), NotImplemented)
        ]

    work(200)
    before, blocks = counts(), sys.getallocatedblocks()
    work(200_000)
    assert counts() == before and sys.getallocatedblocks() - blocks < 1000
    tracemalloc.start()
    work(2000)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20_000


@pytest.mark.parametrize("x", [X, np.ma.array(X)], ids=["plain", "masked"])
def test_value_and_grad_takes_out_in_the_forms_that_a_call_does(x):
    for out in ([np.zeros_like(X), np.zeros_like(X)], np.zeros((2, len(X)), X.dtype)):
        cubic.value_and_grad(x, out=out)
        assert_array_equal(out, (2 * X**3, 6 * X**2))
    out = np.zeros((2, 2, len(X)), X.dtype)
    rotate.value_and_grad(x, x, out=out)
    assert_array_equal(out, rotate.value_and_grad(X, X))
    with pytest.raises(ValueError, match="2 results, not 1"):
        cubic.value_and_grad(x, out=(X.copy(),))
    with pytest.raises(ValueError, match="2 results, not 3"):
        rotate.value_and_grad(x, x, out=([X.copy()] * 3, [X.copy()]))
