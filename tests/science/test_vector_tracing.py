"""What a formula may do with a vector. Nothing here is compiled."""

import math
import pickle

import numpy as np
import pytest
import scipy.special
import sympy
from numpy.testing import assert_allclose
from vector_formulas import lorenz, quadratic

import kgen

Y = np.array([0.3, -1.2, 2.0])
MATRIX = np.array([[1.0, 2, 0], [0, -1, 3]])


def filled_in(t, y):
    dy = np.zeros(3)
    dy[0] = t * y[-1]
    dy[1:] += y[:-1]
    return dy


def evaluated(f, *numbers):
    expression = f.expr.replace(lambda part: type(part).__name__ == "detach", lambda part: part.args[0])
    given = dict(zip(f.operands, numbers, strict=True))
    return np.array(expression.subs({x: given[x.name] for x in expression.free_symbols}), float).ravel()


@pytest.mark.parametrize(
    "function",
    [
        filled_in,
        lambda t, y: [y[0] * t, y[..., -1], len(y)],
        lambda t, y: t * np.exp(y) / scipy.special.expit(y),
        lambda t, y: MATRIX @ y + MATRIX[:, 0] * t,
        lambda t, y: sum(y) + np.sum(y**2) + y.mean() + np.prod(y) + np.dot(y, y) + np.linalg.norm(y),
        lambda t, y: max(y) - np.min(y) + math.fsum(y),
        lambda t, y: np.where(y > 0, y, t) + np.clip(y, 0, t),
        lambda t, y: np.polyval(y, t) + np.polynomial.polynomial.polyval(t, y),
        lambda t, y: np.concatenate([[t], np.diff(y)]) + np.roll(y, 1) - np.cumsum(y),
        lambda t, y: np.hstack([t, np.cross(y, [0, 0, t])]),
        lambda t, y: t * np.array([y[1], -y[0]]),
        lambda t, y: scipy.special.logsumexp(y) + scipy.special.logsumexp([t, y[0]], b=[2, 3]),
        lambda t, y: scipy.special.softmax(t * y) + scipy.special.log_softmax(y.astype(float)),
    ],
)
def test_a_vector_acts_as_numpys_does(function):
    f = kgen.activation(function, sizes={"y": 3})
    assert_allclose(evaluated(f, 0.7, *Y), np.ravel(function(0.7, Y)), rtol=1e-13)


def test_the_frameworks_spellings():
    import jax.numpy as jnp
    import torch
    from jax.scipy.special import logsumexp

    def in_torch(y):
        return torch.logsumexp(y, dim=0) + torch.sum(y.exp()) + torch.max(y) + torch.cat([y, y])[4]

    def in_jax(y):
        return logsumexp(y) + jnp.sum(jnp.exp(y)) + jnp.max(y) + jnp.concatenate([y, y])[4]

    want = scipy.special.logsumexp(Y) + np.exp(Y).sum() + Y.max() + Y[1]
    for function in (in_torch, in_jax):
        assert_allclose(evaluated(kgen.activation(function, sizes={"y": 3}), *Y), want, rtol=1e-13)


def test_an_activation_of_vectors_stands_in_another():
    f = kgen.activation(lambda y: y @ lorenz(0, y) + quadratic(2, kgen.maximum(y, -9)), sizes={"y": 3})
    x, v, z = Y
    want = x * 10 * (v - x) + v * (x * (28 - z) - v) + z * (x * v - 3 * z) + x + 2 * v + 4 * z
    assert_allclose(evaluated(f, *Y), want)


def test_sympys_nested_args():
    t, u, v, y0, y1 = sympy.symbols("t u v y0 y1")
    y, m = sympy.IndexedBase("y"), sympy.MatrixSymbol("m", 2, 1)
    f = kgen.activation([u * v, t * u], args=[t, [u, v]])
    assert str(f.__signature__) == "(t, u_v)"
    assert f.jacobian([u, v]).expr == f.jacobian(u, "v").expr == sympy.Matrix([[v, u], [t, 0]])
    assert f(t, [v, u]) == sympy.Array([u * v, t * v])
    assert kgen.activation(y0 * y1, args=[sympy.Matrix([y0, y1])]).parameters == ("y",)
    assert kgen.activation(y[0] * y[1], args=[y], sizes={"y": 2}).hessian("y").expr == sympy.Matrix(
        2, 2, [0, 1, 1, 0]
    )
    assert kgen.activation(m[0, 0] * m[1, 0], args=[m]).parameters == ("m",)


def test_components_keep_clear_of_other_names():
    f = kgen.activation(lambda y, y_0: y[0] - y_0, sizes={"y": 1})
    assert evaluated(f, 5, 3) == 2


def test_defaults_and_bound_vectors():
    f = kgen.activation(lambda x, c=(1, 2): c[0] + c[1] * x, sizes={"c": 2})
    x = sympy.Symbol("x")
    assert str(f.__signature__) == "(x, c=(1, 2))"
    assert (f(x), f(x, c=[3, 4]), f.bind(c=np.array([5, 6]))(x)) == (1 + 2 * x, 3 + 4 * x, 5 + 6 * x)


@pytest.mark.parametrize("f", [lorenz, lorenz.jacobian("y", "rho"), quadratic.hessian("x", "c").bind(x=2)])
def test_pickles(f):
    copy = pickle.loads(pickle.dumps(f))
    assert copy == f and copy.__signature__ == f.__signature__ and copy.leading_shape == f.leading_shape


def test_structural_zeros_and_the_other_triangle_are_not_computed():
    def computed(f):
        return len(f.stack.flat.definition.formulas)

    chain = kgen.activation(lambda y: (np.eye(6) - np.eye(6, k=1)) @ y**2, sizes={"y": 6})
    assert computed(chain.jacobian("y")) == 11
    assert computed(quadratic.hessian("x", "c")) == 3
    assert computed(kgen.activation(lambda a, b, c: np.exp(a * b * c)).hessian("a", "b", "c")) == 6


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: lorenz(0, np.ones(4)), ValueError, r"vector y of 3 components .* shape \(4,\)"),
        (lambda: lorenz(0, np.ones((5, 3))), ValueError, "along its first axis"),
        (lambda: lorenz(0, [1, 2]), ValueError, "3 components .* has 2"),
        (lambda: lorenz(0, 1.0), ValueError, "not a single number"),
        (lambda: lorenz(0, {1, 2, 3}), TypeError, "as an array or a sequence"),
        (lambda: lorenz(0), TypeError, "missing a required argument: 'y'"),
        (lambda: lorenz.jacobian("x"), ValueError, "no argument 'x'. It has: t, y, rho"),
        (lambda: lorenz.jacobian(), ValueError, "Name at least one"),
        (lambda: lorenz.jacobian("y", "y[1]"), ValueError, "named twice"),
        (
            lambda: lorenz.hessian("y"),
            ValueError,
            "Hessian needs a formula with one output, and lorenz has 3",
        ),
        (lambda: lorenz.objective("y"), ValueError, "objective needs a formula with one output"),
        (lambda: lorenz.bind(y_0=1), ValueError, "Bind the whole vector"),
        (lambda: quadratic.objective("c[0]"), ValueError, "all of the vector c"),
        (lambda: quadratic.objective("c")([1, 2], Y), ValueError, r"must be \(3,\), not \(2,\)"),
        (lambda: quadratic.objective("c")(Y), TypeError, "missing a required argument: 'x'"),
        (lambda: quadratic.sum(Y, Y, axis=1), ValueError, "axis 1 is out of bounds"),
        (lambda: kgen.activation(filled_in, sizes={"z": 3}), ValueError, "sizes names 'z'.* t, y"),
        (lambda: kgen.activation(filled_in, sizes={"y": 0}), ValueError, "from 1 upwards"),
        (lambda: kgen.activation(lambda y: (y[0], y), sizes={"y": 3}), kgen.KgenError, "Join them"),
        (lambda: kgen.activation(filled_in, sizes=3), TypeError, "must map names to lengths"),
        (lambda: kgen.activation(lambda y: y[3], sizes={"y": 3}), kgen.KgenError, "index 3 is out of bounds"),
    ],
)
def test_mistakes_are_named(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()
