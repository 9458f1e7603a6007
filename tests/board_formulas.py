"""Formulas for a microcontroller, each beside the same formula in C on newlib."""

from typing import NamedTuple

import numpy as np
from boards import Board

import kgen
from kgen import activations


def acon(x, p, q, beta):
    return (p - q) * x / (1 + kgen.exp(-beta * (p - q) * x)) + q * x


class Case(NamedTuple):
    f: kgen.Activation
    in_c: str
    parameters: dict[str, float]  # passed by value

    def signature(self, name):
        parameters = "".join(f"float {each}, " for each in self.parameters)
        return f"void {name}(const float* in, {parameters}float* y, size_t n)"

    def call(self, name):
        """The parameters come from the second array, so that the compiler does not know them."""
        return f"{name}(in[0], {''.join(f'in[1][{i}], ' for i in range(len(self.parameters)))}out, n)"

    def arrays(self, x):
        return x, np.resize([*self.parameters.values(), 0], len(x))


CASES = {
    "gelu": Case(activations.gelu, "0.5f * x * (1 + erff(x * 0.70710678f))", {}),
    "mish": Case(activations.mish, "x * tanhf(log1pf(expf(x)))", {}),
    "snake": Case(activations.snake.bind(alpha=1), "x + square(sinf(x))", {}),
    "snake_alpha": Case(activations.snake, "x + square(sinf(alpha * x)) / alpha", {"alpha": 1.3}),
    "acon": Case(
        kgen.activation(acon),
        "(p - q) * x / (1 + expf(-beta * (p - q) * x)) + q * x",
        {"p": 1.2, "q": 0.25, "beta": 0.9},
    ),
}


def board_with(cases, folder, target="scalar", **settings):
    """It has acts_NAME_f32 from kgen, and newlib_NAME."""
    uniform = {name for case in cases.values() for name in case.parameters}
    items = {name: case.f for name, case in cases.items()}
    kgen.export(items, folder, targets=[target], dtypes=["float32"], grad=False, uniform=uniform)
    lines = ["#include <math.h>", "inline float square(float a) { return a * a; }"]
    for name, case in cases.items():
        loop = f"for (size_t i = 0; i < n; ++i) {{ const float x = in[i]; y[i] = {case.in_c}; }}"
        lines.append(f'extern "C" {case.signature(f"newlib_{name}")} {{ {loop} }}')
    (folder / "newlib.cpp").write_text("\n".join([*lines, ""]))
    return Board(folder, ["acts.cpp", "newlib.cpp"], **settings)


def programs(board, name, case):
    """kgen's and newlib's."""
    declaration = f'extern "C" {case.signature(f"newlib_{name}")};'
    return [
        board.program(case.call(symbol), 2, declaration) for symbol in (f"acts_{name}_f32", f"newlib_{name}")
    ]


def everyday(spread, count=500):
    return np.random.default_rng(0).normal(0, spread, count).astype(np.float32)


def of_every_size(count=2000):
    """With everyday numbers, zeros, infinities and NaN."""
    x = np.random.default_rng(0).integers(0, 2**32, count, np.uint32).view(np.float32)
    x[::2], x[1::8] = everyday(3, len(x[::2])), everyday(40, len(x[1::8]))
    x[:5] = 0, -0.0, np.inf, -np.inf, np.nan
    return x
