"""The formulas that are timed, as text that every contender evaluates with functions of its own.

NumPy and Numba cannot differentiate, so each formula comes with its derivative, spelled for speed.
"""

from typing import NamedTuple

import numpy as np
import scipy.special

import kgen


class Formula(NamedTuple):
    value: str
    slope: str  # with several operands, a tuple of slopes
    operands: str = "x"


_SIGMOID = "1 / (1 + exp(-x))"
_SOFTPLUS = "log1p(exp(x))"
_NORMAL = "0.5 * (1 + erf(x * 0.7071067811865476))"
_CUBIC = "tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))"
_SILU = Formula("x / (1 + exp(-x))", f"(s := {_SIGMOID}) * (1 + x * (1 - s))")
_GELU = Formula(f"x * {_NORMAL}", f"{_NORMAL} + x * exp(-0.5 * x * x) * 0.3989422804014327")
_ELU = Formula("where(x > 0, x, expm1(x))", "where(x > 0, 1.0, exp(x))")

SMOOTH = {
    "tanh": Formula("tanh(x)", "1 - (t := tanh(x)) * t"),
    "sigmoid": Formula(_SIGMOID, f"(s := {_SIGMOID}) * (1 - s)"),
    "softplus": Formula(_SOFTPLUS, _SIGMOID),
    "elu": _ELU,
    "silu": _SILU,
    "gelu": _GELU,
    "gelu_tanh": Formula(
        f"0.5 * x * (1 + {_CUBIC})",
        f"0.5 * (1 + (t := {_CUBIC})) * (1 + x * (1 - t) * 0.7978845608028654 * (1 + 0.134145 * x * x))",
    ),
    "mish": Formula(
        f"x * tanh({_SOFTPLUS})", "(t := tanh(log1p(e := exp(x)))) + x * (1 - t * t) * e / (1 + e)"
    ),
    "lisht": Formula("x * tanh(x)", "(t := tanh(x)) + x * (1 - t * t)"),
    "tanhshrink": Formula("x - tanh(x)", "(t := tanh(x)) * t"),
    "logsigmoid": Formula("-log1p(exp(-x))", "1 / (1 + exp(x))"),
    "celu": _ELU,
    "selu": Formula(
        "1.0507009873554805 * where(x > 0, x, 1.6732632423543772 * expm1(x))",
        "where(x > 0, 1.0507009873554805, 1.7580993408473766 * exp(x))",
    ),
    "snake": Formula("x + (s := sin(x)) * s", "1 + sin(2 * x)"),
    "swiglu": Formula(f"{_SILU.value} * up", f"(up * ({_SILU.slope}), {_SILU.value})", "x, up"),
    "geglu": Formula(f"{_GELU.value} * up", f"(up * ({_GELU.slope}), {_GELU.value})", "x, up"),
}

# These take a few operations, so that a copy's time is all that anyone can reach.
SIMPLE = {
    "relu": Formula("maximum(x, 0)", "(x > 0)"),
    "relu3": Formula("where(x < 1, (r := maximum(x, 0)) * r * r / 3, x - 2 / 3)", "(r := clip(x, 0, 1)) * r"),
    "relu6": Formula("clip(x, 0, 6)", "((x > 0) & (x < 6))"),
    "leaky_relu": Formula("where(x > 0, x, 0.01 * x)", "maximum(sign(x), 0.01)"),
    "hardtanh": Formula("clip(x, -1, 1)", "(abs(x) < 1)"),
    "hardsigmoid": Formula("clip(x + 3, 0, 6) / 6", "where(abs(x) < 3, 1 / 6, 0 * x)"),
    "hardswish": Formula("x * clip(x + 3, 0, 6) / 6", "where(x <= -3, 0.0, where(x < 3, x / 3 + 0.5, 1.0))"),
    "hardshrink": Formula("x * (abs(x) > 0.5)", "(abs(x) > 0.5)"),
    "softshrink": Formula("x - clip(x, -0.5, 0.5)", "(abs(x) > 0.5)"),
    "softsign": Formula("x / (1 + abs(x))", "1 / ((d := 1 + abs(x)) * d)"),
    "squareplus": Formula("0.5 * (x + sqrt(x * x + 4))", "0.5 + 0.5 * x / sqrt(x * x + 4)"),
}

# No library ships these, kgen included.
CUSTOM = {
    "serf": Formula(
        f"x * erf({_SOFTPLUS})",
        "erf(p := log1p(e := exp(x))) + x * 1.1283791670955126 * exp(-p * p) * e / (1 + e)",
    ),
    "smish": Formula(
        f"x * tanh(log1p({_SIGMOID}))",
        f"(t := tanh(log1p(s := {_SIGMOID}))) + x * (1 - t * t) * s * (1 - s) / (1 + s)",
    ),
    "telu": Formula("x * tanh(exp(x))", "(t := tanh(e := exp(x))) + x * e * (1 - t * t)"),
    "logcosh": Formula("log(cosh(x))", "tanh(x)"),
    "softcap": Formula("30 * tanh(x / 30)", "1 - (t := tanh(x / 30)) * t"),
    "gompertz": Formula("exp(-exp(-x))", "exp(-x - exp(-x))"),
}

# From papers. They were written down before the search was tuned, and it was not tuned on them.
UNTUNED = {
    "logish": Formula(f"x * log1p({_SIGMOID})", f"log1p(s := {_SIGMOID}) + x * s * (1 - s) / (1 + s)"),
    "phish": Formula(
        f"x * tanh({_GELU.value})",
        f"(t := tanh(x * (n := {_NORMAL}))) + x * (1 - t * t)"
        " * (n + x * exp(-0.5 * x * x) * 0.3989422804014327)",
    ),
    "cloglog": Formula("1 - exp(-exp(x))", "exp(x - exp(x))"),
    "isru": Formula("x / sqrt(1 + x * x)", "1 / ((d := 1 + x * x) * sqrt(d))"),
    "elish": Formula(
        "where(x > 0, x, exp(x) - 1) / (1 + exp(-x))",
        "(s := (e := exp(x)) / (1 + e)) * where(x > 0, 1 + x * (1 - s), e + (e - 1) * (1 - s))",
    ),
    "ricker": Formula("(1 - x * x) * exp(-0.5 * x * x)", "x * (x * x - 3) * exp(-0.5 * x * x)"),
    "moyal": Formula(
        "0.3989422804014327 * exp(-0.5 * (x + exp(-x)))",
        "0.19947114020071635 * ((e := exp(-x)) - 1) * exp(-0.5 * (x + e))",
    ),
    "morse": Formula("(d := 1 - exp(-0.8 * (x - 1))) * d", "1.6 * (e := exp(-0.8 * (x - 1))) * (1 - e)"),
    "fermi": Formula("1 / (exp(4 * (x - 0.5)) + 1)", "4 * (s := 1 / (exp(4 * (x - 0.5)) + 1)) * (s - 1)"),
    "gudermannian": Formula("atan(sinh(x))", "1 / cosh(x)"),
    "serlu": Formula(
        "1.07862 * where(x >= 0, x, 2.90427 * x * exp(x))",
        "1.07862 * where(x >= 0, 1.0, 2.90427 * (1 + x) * exp(x))",
    ),
    "gabor": Formula(
        "exp(-0.125 * x * x) * sin(3 * x)", "exp(-0.125 * x * x) * (3 * cos(3 * x) - 0.25 * x * sin(3 * x))"
    ),
    "sinc": Formula(
        "sin(u := 3.141592653589793 * x) / u", "(cos(u := 3.141592653589793 * x) - sin(u) / u) / x"
    ),
    "skew_normal": Formula(
        "0.3989422804014327 * exp(-0.5 * x * x) * (1 + erf(2.1213203435596424 * x))",
        "0.954929658551372 * exp(-5 * x * x)"
        " - 0.3989422804014327 * x * exp(-0.5 * x * x) * (1 + erf(2.1213203435596424 * x))",
    ),
    "golu": Formula("x * exp(-exp(-x))", "exp(-(e := exp(-x))) * (1 + x * e)"),
}

GROUPS = {"smooth": SMOOTH, "simple": SIMPLE, "custom": CUSTOM, "untuned": UNTUNED}
FORMULAS = SMOOTH | SIMPLE | CUSTOM | UNTUNED
FUNCTIONS = "exp expm1 log log1p sqrt tanh sinh cosh sin cos atan erf sign where clip maximum".split()  # noqa: SIM905


def vocabulary(module, **others):
    return {name: getattr(module, name) for name in FUNCTIONS if name not in others} | others


NUMPY = vocabulary(np, erf=scipy.special.erf)


def forward(formula, functions):
    return eval(f"lambda {formula.operands}: {formula.value}", dict(functions))


def backward(formula, functions):
    """A function of dy and the operands, which gives a gradient for each operand."""
    if formula.operands == "x":
        return eval(f"lambda dy, x: dy * ({formula.slope})", dict(functions))
    slopes = eval(f"lambda {formula.operands}: {formula.slope}", dict(functions))
    return lambda dy, *operands: tuple([dy * slope for slope in slopes(*operands)])


def activation(name):
    if name in CUSTOM | UNTUNED:
        return kgen.activation(forward(FORMULAS[name], vocabulary(kgen)), name=name)
    return getattr(kgen.activations, name)


def expected(name, is_backward, arrays):
    """The results in doubles. Where the spelling overflows even so, they are those of the float64 kernel."""
    doubles = [array.astype(np.float64) for array in arrays]
    want = np.array((backward if is_backward else forward)(FORMULAS[name], NUMPY)(*doubles), ndmin=2)
    undefined = np.isnan(sum(doubles))  # a comparison in the spelling may hide a NaN
    if not (np.isfinite(want) | undefined).all():
        f = activation(name)
        want = np.where(np.isfinite(want), want, (f.vjp if is_backward else f)(*doubles))
    return tuple(np.where(undefined, np.nan, want))
