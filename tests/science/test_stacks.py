"""Vectors, Jacobians, Hessians, sums and objectives on NumPy's arrays and those built on them."""

import math
import pickle

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from vector_formulas import lorenz, lorenz_in_python, misfit, misfit_in_python, quadratic, quadratic_in_python

import kgen

RNG = np.random.default_rng(0)
STATES = RNG.integers(-9, 9, (3, 4, 37)).astype(float)  # whole numbers, so that results are exact
X = RNG.integers(-9, 9, (5, 37)).astype(float)
C = np.array([2.0, -3, 4])


def lorenz_jacobian(y):
    x, v, z = y
    zero = np.zeros_like(x)
    return np.array([[zero - 10, zero + 10, zero], [28 - z, zero - 1, -x], [v, x, zero - 3]])


@pytest.mark.parametrize(
    "y",
    [STATES[:, 0, 0], STATES[:, 0, 0].tolist(), np.int32([1, 2, 3]), range(3), STATES[:, :, :0]],
    ids=["strided", "list", "integers", "range", "empty"],
)
def test_one_state(y):
    want = lorenz_in_python(0, np.asarray(y))
    for _ in range(2):  # the second call takes the native shortcut
        assert_array_equal(lorenz(0.0, y), np.array(want, float), strict=True)
        assert_array_equal(
            lorenz.jacobian("y")(t=0.0, y=y), lorenz_jacobian(np.asarray(y, float)), strict=True
        )


@pytest.mark.parametrize("y", [STATES, STATES[::-1, ::2, ::-1], list(STATES), STATES.astype(">f8")])
def test_many_states(y):
    assert_array_equal(lorenz(0.0, y), lorenz_in_python(0, y))


def test_many_states_need_no_further_lowering(monkeypatch):
    from kgen.passes import pipeline

    lorenz(0.0, C)
    monkeypatch.setattr(pipeline, "lower", None)
    y = [STATES[0], 2.0, 3.0]  # a layout that no other test compiles
    assert_array_equal(lorenz(0.0, y), lorenz_in_python(0, np.broadcast_arrays(*y)))


def test_out():
    want = np.array(lorenz_in_python(0, STATES))
    for out in (np.empty_like(STATES), np.empty_like(STATES, np.float32), np.empty_like(STATES, order="F")):
        assert lorenz(0.0, STATES, out=out) is out
        assert_array_equal(out, want)
    y = STATES.copy()
    lorenz(0.0, y[::-1][::-1], out=y[::-1])
    assert_array_equal(y[::-1], want)
    with pytest.raises(ValueError, match="out has the shape"):
        lorenz(0.0, STATES, out=np.empty((4, 37)))


def test_numbers_in_a_list_do_not_widen():
    got = quadratic(X.astype(np.float32), C.tolist())
    assert_array_equal(got, quadratic_in_python(X, C).astype(np.float32), strict=True)


def test_a_vectors_gradient_comes_stacked():
    dx, dc = quadratic.vjp(X[::-1], X, C)
    assert_array_equal(dx, X[::-1] * (C[1] + 2 * C[2] * X))
    assert_array_equal(dc, [(X[::-1] * X**power).sum() for power in range(3)])
    f = kgen.activation(lambda y: [y[0] * y[1], y[0]], sizes={"y": 2})
    value, slopes = f.value_and_grad(np.array([2.0, 5]))
    assert value.tolist() == [10, 2] and slopes.tolist() == [[5, 2], [1, 0]]
    assert f.grad == f.jacobian("y")


def test_the_hessian_of_each_element():
    zero = np.zeros_like(X)
    assert_array_equal(misfit.hessian("b", "a")(X, 2.0, 3.0), [[zero, zero + 1], [zero + 1, 2 * X]])


def test_a_jacobian_of_nothing_but_zeros():
    assert_array_equal(lorenz.jacobian("t")(0.0, C), np.zeros((3, 1)), strict=True)


@pytest.mark.parametrize("axis", [None, -1, (0, 1), 0])
def test_sums(axis):
    assert_array_equal(misfit.sum(X, 2.0, 3.0, axis=axis), misfit_in_python(X, 2, 3).sum(axis), strict=True)
    assert_array_equal(misfit.sum(X[:, :0], 2.0, 3.0, axis=axis), X[:, :0].sum(axis), strict=True)


def test_sums_are_added_in_doubles_with_the_same_bits_on_any_threads():
    x, threads = RNG.uniform(1, 2, 3_000_001).astype(np.float32), kgen.get_num_threads()
    objective, found = misfit.objective("b"), set()
    try:
        for count in (1, 2, 5):
            kgen.set_num_threads(count)
            value, gradient = objective([3.0], x, 2.0)
            found.add((value, *gradient))
    finally:
        kgen.set_num_threads(threads)
    assert len(found) == 1
    assert value == pytest.approx(math.fsum(misfit_in_python(x.astype(float), 2, 3)), rel=1e-14)
    total = quadratic.sum(x, [0.0, 1.0, 0.0])
    assert type(total) is np.float32 and total == np.float32(x.sum(dtype=float))


def test_an_objective():
    objective = pickle.loads(pickle.dumps(misfit.objective("b", "a")))
    value, gradient = objective([3, 2], x=X)
    assert value == misfit_in_python(X, 2, 3).sum()
    assert gradient.tolist() == [(X * X + 2).sum(), (4 * X + 3).sum()]
    assert objective.hessian([3, 2], X).tolist() == [[0, X.size], [X.size, 2 * X.sum()]]


def test_containers():
    import dask.array as da
    import pandas as pd

    x = X[0]
    terms = misfit_in_python(x, 2, 3)
    assert misfit.sum(np.ma.masked_less(x, 0), 2.0, 3.0) == terms[x >= 0].sum()
    assert math.isnan(misfit.sum(pd.Series([1.0, math.nan]), 2.0, 3.0))
    assert misfit.sum(da.from_array(x, 10), 2.0, 3.0).compute() == terms.sum()
    assert_array_equal(misfit.hessian("b", "a")(da.from_array(x, 10), 2.0, 3.0).compute()[1, 1], 2 * x)
    assert_array_equal(misfit.hessian("b", "a")(np.ma.masked_less(x, 0), 2.0, 3.0).mask[1, 1], x < 0)
    assert_array_equal(lorenz(0.0, pd.DataFrame(STATES[:, 0])), lorenz_in_python(0, STATES[:, 0]))


def test_logsumexp_is_right_far_out():
    f = kgen.activation(lambda y: scipy.special.logsumexp(y), sizes={"y": 3})
    y = np.array([[1000, 1000, 999], [-1000, -math.inf, -1001], [0.1, 0.2, 0.3], [-math.inf, 2, -math.inf]]).T
    value, slopes = f.value_and_grad(y)
    assert_allclose(value, scipy.special.logsumexp(y, axis=0), rtol=1e-15)
    assert_allclose(slopes, scipy.special.softmax(y, axis=0), rtol=1e-14)
