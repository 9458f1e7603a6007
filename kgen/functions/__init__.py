"""A record for each function of the language, by family."""

from kgen.functions import special
from kgen.functions.arcs import acos, asin, atan, atan2
from kgen.functions.exponential import exp, expm1
from kgen.functions.gaussian import erf, erfc
from kgen.functions.hyperbolic import acosh, asinh, atanh, cosh, coth, sech, sinh, tanh
from kgen.functions.logarithm import log, log1p, log2, log10
from kgen.functions.logistic import sigmoid, softplus
from kgen.functions.powers import exp2, power
from kgen.functions.roots import cbrt, hypot, rsqrt, sqrt
from kgen.functions.steps import ceil, copysign, floor, mod, round, sign, trunc
from kgen.functions.trigonometric import cos, pi, sin, tan
from kgen.ir.function import Function

__all__ = [
    "FUNCTIONS",
    "RECORDS",
    "SPECIAL",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "ceil",
    "copysign",
    "cos",
    "cosh",
    "coth",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "mod",
    "pi",
    "power",
    "round",
    "rsqrt",
    "sech",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
]

# The elementary functions of the DSL, and its special ones but for polygamma.
FUNCTIONS = {name: record for name, record in sorted(globals().items()) if isinstance(record, Function)}
SPECIAL = {name: special.RECORDS[name] for name in special.__all__ if name in special.RECORDS}
# Everything that can be called in a formula.
RECORDS = FUNCTIONS | special.RECORDS
