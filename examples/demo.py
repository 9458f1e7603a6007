"""A tour of kgen: two formulas, their derivatives, the C++, a call and a timing."""

import math
import re
from functools import partial

import numpy as np
import sympy

import kgen
from kgen.cli.timing import race

x = sympy.Symbol("x")
pieces = sympy.Piecewise((0, x < 0), (x**3 / 3, x < 1), (x - sympy.Rational(2, 3), True))
relu3 = kgen.activation(pieces, name="relu3")


@kgen.activation
def mish(x):
    """Spelled as in the paper. Step by step in float32, `1 + exp(x)` would lose the left tail."""
    return x * math.tanh(math.log(1 + math.exp(x)))


def numpy_relu3(x):
    return np.where(x < 0, 0, np.where(x < 1, x * x * x / 3, x - 2 / 3))


def numpy_mish(x):
    return x * np.tanh(np.log(1 + np.exp(x)))


def main():
    print("== Formulas and their derivatives")
    for f in (relu3, mish):
        print(f"{f.name}(x)  = {f.expr}\n{f.name}'(x) = {f.grad.expr}")

    print("\n== The C++ of relu3")
    source = relu3.source()
    print(re.search(r"^struct relu3_kernel .*?^};", source, re.DOTALL | re.MULTILINE)[0])
    print(f"// relu3.source() has all {len(source.splitlines())} lines, with the vector types and the loops.")

    print("\n== Calls")
    points = np.array([-np.inf, -20, -1, 0.5, 2, 100], np.float32)
    with np.errstate(all="ignore"):
        rows = {"x": points, "relu3": relu3(points), "relu3.grad": relu3.grad(points), "mish": mish(points)}
        rows |= {"mish.grad": mish.grad(points), "mish in NumPy": numpy_mish(points)}
    for title, values in rows.items():
        print(f"{title:14}", *(f"{value:12.6g}" for value in values))

    print("\n== 65,536 float32 on one thread")
    kgen.set_num_threads(1)
    data = np.random.default_rng(0).standard_normal(65_536, np.float32)
    for f, plain in ((relu3, numpy_relu3), (mish, numpy_mish)):
        np.testing.assert_allclose(f(data), plain(data), atol=1e-5)
        ours, theirs = race({"kgen": partial(f, data), "NumPy": partial(plain, data)}).values()
        print(f"{f.name:6} kgen {ours * 1e6:6.1f} us   NumPy {theirs * 1e6:6.1f} us   {theirs / ours:.0f}x")


if __name__ == "__main__":
    main()
