"""Compile a textbook formula into accurate SIMD forward and gradient kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgen.system.floats import default_float_mode as _default_float_mode

# Constants are computed on import, and must not depend on how the host program rounds.
with _default_float_mode():
    from kgen.api.activation import Activation, activation
    from kgen.api.dsl import DSL as _DSL
    from kgen.errors import AccuracyWarning, KgenError
    from kgen.runtime.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

# The DSL is bound name by name, so that editors and type checkers see it.

# Exponentials, logarithms and roots.
exp = _DSL["exp"]
exp2 = _DSL["exp2"]
expm1 = _DSL["expm1"]
log = _DSL["log"]
log2 = _DSL["log2"]
log10 = _DSL["log10"]
log1p = _DSL["log1p"]
sqrt = _DSL["sqrt"]
rsqrt = _DSL["rsqrt"]
cbrt = _DSL["cbrt"]
power = _DSL["power"]
hypot = _DSL["hypot"]
sigmoid = _DSL["sigmoid"]
softplus = _DSL["softplus"]

# Circular and hyperbolic functions.
sin = _DSL["sin"]
cos = _DSL["cos"]
tan = _DSL["tan"]
asin = _DSL["asin"]
acos = _DSL["acos"]
atan = _DSL["atan"]
atan2 = _DSL["atan2"]
sinh = _DSL["sinh"]
cosh = _DSL["cosh"]
tanh = _DSL["tanh"]
coth = _DSL["coth"]
sech = _DSL["sech"]
asinh = _DSL["asinh"]
acosh = _DSL["acosh"]
atanh = _DSL["atanh"]

# Steps and conditionals.
floor = _DSL["floor"]
ceil = _DSL["ceil"]
trunc = _DSL["trunc"]
round = _DSL["round"]
sign = _DSL["sign"]
copysign = _DSL["copysign"]
mod = _DSL["mod"]
where = _DSL["where"]
maximum = _DSL["maximum"]
minimum = _DSL["minimum"]
clip = _DSL["clip"]
equal = _DSL["equal"]
isnan = _DSL["isnan"]
detach = _DSL["detach"]

# Special functions.
erf = _DSL["erf"]
erfc = _DSL["erfc"]
erfcx = _DSL["erfcx"]
erfinv = _DSL["erfinv"]
ndtr = _DSL["ndtr"]
ndtri = _DSL["ndtri"]
log_ndtr = _DSL["log_ndtr"]
gamma = _DSL["gamma"]
lgamma = _DSL["lgamma"]
digamma = _DSL["digamma"]
polygamma = _DSL["polygamma"]
i0 = _DSL["i0"]
i1 = _DSL["i1"]
i0e = _DSL["i0e"]
i1e = _DSL["i1e"]
j0 = _DSL["j0"]
j1 = _DSL["j1"]
y0 = _DSL["y0"]
y1 = _DSL["y1"]
k0 = _DSL["k0"]
k1 = _DSL["k1"]
k0e = _DSL["k0e"]
k1e = _DSL["k1e"]
lambertw = _DSL["lambertw"]
wrightomega = _DSL["wrightomega"]

# The catalog is user code, so it needs the names above. `layers` gives it the frameworks' names too.
with _default_float_mode():
    from kgen import activations
    from kgen.interop import layers as _layers  # noqa: F401

__all__ = ["AccuracyWarning", "Activation", "KgenError", "activation", "activations"]
__all__ += ["get_num_threads", "set_num_threads"]
# A star import leaves Python's own `round` alone.
__all__ += [name for name in _DSL if name != "round"]

_LAZY = ("export", "stream", "torch")

if TYPE_CHECKING:
    from kgen import stream as stream
    from kgen import torch as torch
    from kgen.exporting import export as export
else:

    @_default_float_mode()
    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'kgen' has no attribute {name!r}")
        if name == "export":
            return import_module("kgen.exporting").export
        return import_module(f"kgen.{name}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_DSL, *_LAZY})
