import math

import numpy as np
import pytest
import scipy.special
import sympy

import kgen

K = sympy.Symbol("k")
WEIGHTS = np.ones(3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: scipy.special.dawsn(x), "calls .*dawsn, which kgen cannot compile. Write it with"),
        (lambda x: math.frexp(x), "calls math.frexp, which"),
        (lambda x: sympy.zeta(x), "calls sympy.zeta, which"),
        (lambda x: x / np.sum(x), "calls numpy.sum, which"),
        (lambda x: np.add.reduce(x), "calls .*reduce, which"),
        (lambda x: x.mean(), "calls x.mean, which"),
        (lambda x: x - x.max(-1), "reduce"),
        (lambda x: np.where(x > 0), "elementwise form"),
        (lambda x: np.tanh(x, x), "elementwise form"),
        (lambda x: x.astype(int), "kgen.trunc"),
        (lambda x: x * K, "unbound symbol k. Make it an argument"),
        (lambda x: x * undefined, "'undefined' is not defined. Make it an argument"),  # noqa: F821
        (lambda x: x * 1j, "complex"),
        (lambda x, a=1j: x, "default for a.*complex"),
        (lambda x: WEIGHTS * x, "array.*Pass it as an argument"),
        (lambda x: x[0], "indexing"),
        (lambda x: (1, 2)[x > 0], "kgen.where"),
        (lambda x: x in {0, 1}, "kgen.where"),
        (lambda x: x > 0 & x < 1, r"\(x > 0\) & \(x < 1\)"),
        (lambda x: np.array(1.0).fill(x), "plain number"),
        (lambda x: (x, x) if x > 0 else x, "different number of results"),
        (lambda x: ((x, x), x), "flat"),
        (lambda x: "x", "real number"),
        (lambda x: sympy.diff(x**2, x), "calls sympy.*diff"),
        (lambda x: 1 if (x > 0) is True else 0, "plain `if`"),
        (lambda x, n=3: sum(x for _ in range(n)), "count"),
        (lambda x: np.add([x, x], [1, 2]), "array"),
        (lambda: 1, "no named argument"),
        (lambda x, out: x, "Rename"),
    ],
)
def test_an_error_names_the_line_the_cause_and_the_fix(function, message):
    line = function.__code__.co_firstlineno
    with pytest.raises(kgen.KgenError, match=rf"^test_errors.py:{line}: act .*{message}"):
        kgen.activation(function, name="act")


def test_the_line_is_the_helpers():
    def helper(x):
        return math.frexp(x)

    with pytest.raises(kgen.KgenError, match=f":{helper.__code__.co_firstlineno + 1}: "):
        kgen.activation(lambda x: helper(x))


def test_a_branch_that_returns_nothing():
    def half(x):
        if x > 0:
            return x

    line = half.__code__.co_firstlineno + 1
    with pytest.raises(kgen.KgenError, match=f"test_errors.py:{line}: half returns nothing"):
        kgen.activation(half)


def test_a_branch_that_raises():
    def root(x):
        if x < 0:
            raise ValueError("negative")
        return math.sqrt(x)

    with pytest.raises(kgen.KgenError, match=r"raised ValueError: negative.*math.nan"):
        kgen.activation(root)


def test_a_traced_value_stays_in_its_function():
    kept = []
    kgen.activation(lambda x: kept.append(x) or x)
    for misuse in (
        lambda: kept[0] + 1,
        lambda: kgen.exp(kept[0]),
        lambda: kgen.activation(lambda x: x * kept[0]),
    ):
        with pytest.raises(kgen.KgenError, match="outside the function"):
            misuse()


@pytest.mark.parametrize("arguments", [("x + 1",), (3.0,), (math.exp, ["x"])])
def test_neither_function_nor_expression(arguments):
    with pytest.raises(TypeError, match="SymPy expression"):
        kgen.activation(*arguments)
