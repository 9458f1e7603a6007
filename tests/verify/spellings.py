"""Each function and its derivative as C expressions in double precision, free of cancellation.

They are written from the mathematics and use nothing of kgen. `y` is the value, `s` is sin(x) and `c` is
cos(x). The helpers are at the top of compare.cpp, and in special.h.
"""

from math import inf
from typing import NamedTuple


class Spelling(NamedTuple):
    value: str
    slope: str
    low: float = -inf
    high: float = inf
    # Given for waves and staircases, which cannot be interpolated or differenced between large floats.
    curvature: str | None = None
    ripples_from: int = 1  # the size from which that is so


def staircase(value):
    return Spelling(value, "0", curvature="0")


def exponential_unit(alpha=1.0, scale=1.0):
    return Spelling(
        f"{scale} * (x > 0 ? x : {alpha} * expm1(x))", f"{scale} * (x > 0 ? 1 : {alpha} * exp(x))"
    )


DSL = {
    "exp": Spelling("exp(x)", "y", 0),
    "exp2": Spelling("exp2(x)", "y * M_LN2", 0),
    "expm1": Spelling("expm1(x)", "exp(x)", -1),
    "log": Spelling("log(x)", "1 / x"),
    "log2": Spelling("log2(x)", "M_LOG2E / x"),
    "log10": Spelling("log10(x)", "M_LOG10E / x"),
    "log1p": Spelling("log1p(x)", "1 / (1 + x)"),
    "sqrt": Spelling("sqrt(x)", "0.5 / y", 0),
    "rsqrt": Spelling("1 / sqrt(x)", "-0.5 * y * y * y"),
    "cbrt": Spelling("cbrt(x)", "1 / (3 * y * y)"),
    "sinh": Spelling("sinh(x)", "cosh(x)"),
    "cosh": Spelling("cosh(x)", "sinh(x)", 1),
    "tanh": Spelling("tanh(x)", "1 / square(cosh(x))", -1, 1),
    "coth": Spelling("1 / tanh(x)", "-1 / square(sinh(x))"),
    "sech": Spelling("1 / cosh(x)", "-y * tanh(x)", 0, 1),
    "asinh": Spelling("asinh(x)", "1 / hypot(x, 1)"),
    "acosh": Spelling("acosh(x)", "1 / sqrt((x - 1) * (x + 1))", 0),
    "atanh": Spelling("atanh(x)", "1 / ((1 - x) * (1 + x))"),
    "sin": Spelling("s", "c", -1, 1, curvature="-s"),
    "cos": Spelling("c", "-s", -1, 1, curvature="-c"),
    "tan": Spelling("s / c", "1 + y * y", curvature="2 * y * (1 + y * y)"),
    "asin": Spelling("asin(x)", "1 / sqrt((1 - x) * (1 + x))"),
    "acos": Spelling("acos(x)", "-1 / sqrt((1 - x) * (1 + x))", 0),
    "atan": Spelling("atan(x)", "1 / (1 + x * x)"),
    "erf": Spelling("erf(x)", "M_2_SQRTPI * exp(-x * x)", -1, 1),
    "erfc": Spelling("erfc(x)", "-M_2_SQRTPI * exp(-x * x)", 0, 2),
    "sigmoid": Spelling("sigmoid(x)", "y * sigmoid(-x)", 0, 1),
    "softplus": Spelling("softplus(x)", "sigmoid(x)", 0),
    "floor": staircase("floor(x)"),
    "ceil": staircase("ceil(x)"),
    "trunc": staircase("trunc(x)"),
    "round": staircase("nearbyint(x)"),
    "sign": staircase("x > 0 ? 1 : x < 0 ? -1 : 0"),
}


def bessel(kind, order):
    """By Bessel's equation, the curvature follows from the value and the slope."""
    zeroth, first = (f"reference::bessel({n}, {int(kind == 'y')}, x, s, c)" for n in (0, 1))
    at_zero = "0.5" if kind == "j" else "INFINITY"
    return Spelling(
        first if order else zeroth,
        f"x == 0 ? {at_zero} : {zeroth} - y / x" if order else f"-{first}",
        curvature=f"x == 0 ? 0 : -slope / x - y * (1 - {order} / (x * x))",
        ripples_from=256,
    )


# These are held to units, and not to plain ULP.
SPECIAL = {
    "gamma": Spelling("reference::gamma(x)", "x == 0 ? -INFINITY : y * reference::psi(0, x)"),
    "lgamma": Spelling("reference::log_gamma(x)", "reference::psi(0, x)"),
    "digamma": Spelling("reference::psi(0, x)", "reference::psi(1, x)"),
    "polygamma": Spelling("reference::psi(1, x)", "reference::psi(2, x)", 0),  # of order 1
    "erfinv": Spelling("reference::erfinv(x, 1 - fabs(x))", "exp(y * y) / M_2_SQRTPI"),
    "erfcx": Spelling("reference::erfcx(x)", "reference::erfcx_slope(x)", 0),
    "ndtr": Spelling("normal(x)", "exp(-x * x / 2) / sqrt(2 * M_PI)", 0, 1),
    "ndtri": Spelling("reference::ndtri(x)", "exp(y * y / 2) * sqrt(2 * M_PI)"),
    "log_ndtr": Spelling("reference::log_ndtr(x)", "reference::log_ndtr_slope(x)", high=0),
    "i0": Spelling("reference::i(0, x)", "reference::i(1, x)", 1),
    "i1": Spelling("reference::i(1, x)", "x == 0 ? 0.5 : isinf(y) ? INFINITY : reference::i(0, x) - y / x"),
    "i0e": Spelling("reference::ie(0, x)", "x == 0 ? 0 : copysign(reference::ie_gap(fabs(x)), -x)", 0, 1),
    "i1e": Spelling("reference::ie(1, x)", "x == 0 ? 0.5 : reference::ie_gap(fabs(x)) - y / x"),
    **{f"{kind}{order}": bessel(kind, order) for kind in "jy" for order in (0, 1)},
    "k0": Spelling("reference::ke(0, x) * exp(-x)", "-reference::ke(1, x) * exp(-x)", 0),
    "k1": Spelling("reference::ke(1, x) * exp(-x)", "-reference::ke(0, x) * exp(-x) - y / fabs(x)", 0),
    "k0e": Spelling("reference::ke(0, x)", "x == 0 ? -INFINITY : -reference::ke_gap(x)", 0),
    "k1e": Spelling("reference::ke(1, x)", "x == 0 ? -INFINITY : reference::ke_gap(x) - y / x", 0),
    "lambertw": Spelling("reference::lambertw(x)", "exp(-y) / (1 + y)", -1),
    "wrightomega": Spelling("reference::wrightomega(x)", "1 / (1 + 1 / y)", 0),
}

_CUBIC = "(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x))"
_CUBIC_SLOPE = "(M_2_SQRTPI * M_SQRT2 * (1 + 3 * 0.044715 * x * x))"

CATALOG = {
    "relu": Spelling("x > 0 ? x : 0", "x > 0", 0),
    "relu3": Spelling("x < 0 ? 0 : x < 1 ? x * x * x / 3 : x - 2.0 / 3", "x < 0 ? 0 : x < 1 ? x * x : 1", 0),
    "relu6": Spelling("fmin(fmax(x, 0), 6)", "x > 0 && x < 6", 0, 6),
    "leaky_relu": Spelling("x > 0 ? x : 0.01 * x", "x > 0 ? 1 : 0.01"),
    "hardtanh": Spelling("fmin(fmax(x, -1), 1)", "fabs(x) < 1", -1, 1),
    "hardsigmoid": Spelling("fmin(fmax(x + 3, 0), 6) / 6", "(fabs(x) < 3) / 6.0", 0, 1),
    "hardswish": Spelling("x * fmin(fmax(x + 3, 0), 6) / 6", "x <= -3 ? 0 : x < 3 ? (2 * x + 3) / 6 : 1"),
    "hardshrink": Spelling("fabs(x) > 0.5 ? x : 0", "fabs(x) > 0.5"),
    "softshrink": Spelling("fabs(x) > 0.5 ? x - copysign(0.5, x) : 0", "fabs(x) > 0.5"),
    "elu": exponential_unit(),
    "celu": exponential_unit(),
    "selu": exponential_unit(1.6732632423543772, 1.0507009873554805),
    "gelu": Spelling("x * normal(x)", "normal(x) + x * exp(-x * x / 2) / sqrt(2 * M_PI)"),
    "gelu_tanh": Spelling(
        f"x * sigmoid({_CUBIC})", f"sigmoid({_CUBIC}) + y * sigmoid(-{_CUBIC}) * {_CUBIC_SLOPE}"
    ),
    "silu": Spelling("x * sigmoid(x)", "sigmoid(x) + y * sigmoid(-x)"),
    "mish": Spelling(
        "x * tanh(softplus(x))", "tanh(softplus(x)) + x * sigmoid(x) / square(cosh(softplus(x)))"
    ),
    "lisht": Spelling("x * tanh(x)", "tanh(x) + x / square(cosh(x))", 0),
    "tanh": DSL["tanh"],
    "sigmoid": DSL["sigmoid"],
    "softplus": DSL["softplus"],
    "logsigmoid": Spelling("-softplus(-x)", "sigmoid(-x)", high=0),
    "softsign": Spelling("x / (1 + fabs(x))", "1 / square(1 + fabs(x))", -1, 1),
    "squareplus": Spelling("x > 0 ? (x + hypot(x, 2)) / 2 : 2 / (hypot(x, 2) - x)", "y / hypot(x, 2)", 0),
    "tanhshrink": Spelling(
        "fabs(x) < 0.01 ? x * x * x * (1.0 / 3 - x * x * (2.0 / 15 - x * x * 17 / 315)) : x - tanh(x)",
        "square(tanh(x))",
    ),
    "snake": Spelling(
        "fabs(x) == INFINITY ? x : x + s * s",
        "square(s + c)",
        curvature="2 * (c - s) * (c + s)",
    ),
}
