"""Conversions between types. Those to a type narrower than float32 round, and the others change nothing."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from kgen.errors import KgenError
from kgen.frontend import vocabulary as v
from kgen.frontend.components import for_each
from kgen.frontend.formats import FORMATS, rounded_to
from kgen.frontend.paths import active
from kgen.frontend.slopes import passing_through
from kgen.frontend.spellings import on_values, spelled
from kgen.frontend.traced_types import OPERANDS, TracedLimits, TracedType, name_of_type
from kgen.frontend.tracer import Tracer, node_of, traced

_NARROW = [name for name, format in FORMATS.items() if format.is_narrow]


def _cast(x: Any, name: str | None) -> Any:
    """`x` in the type `name`, or in its own. A sequence becomes an array of traced values."""
    if isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.ndim):
        return for_each(lambda item: _cast(item, name), [x], {})
    node, trace = node_of(x), active()
    own = x.type_name if type(x) is Tracer else OPERANDS
    name = name or own
    if v.is_counted(node):  # every type holds 0 and 1
        pass
    elif name == "bool":
        node = v.counted(v.holds(node))
    elif name not in (*FORMATS, OPERANDS):
        advice = "" if "float" in name or "complex" in name else " To drop the fraction, use kgen.trunc"
        raise KgenError(f"a formula cannot convert to {name}.{advice}")
    elif name in _NARROW:
        rounded = trace.step(rounded_to, FORMATS[name], node, _overflow(name))
        node = passing_through(rounded, node)
    if name in FORMATS:
        trace.notes.narrowest = min(trace.notes.narrowest, FORMATS[name])
    result = traced(node)
    result.type_name = name if name in FORMATS else OPERANDS
    return result


def _overflow(name: str) -> float:
    """Where a type has no infinity, libraries and their versions differ: some give NaN, and some saturate."""
    if not name.startswith("float8"):
        return math.inf
    if {"jax", "ml_dtypes"} & active().notes.libraries or "torch" not in sys.modules:
        return float(np.float32(1e9).astype(name))
    torch = sys.modules["torch"]
    return float(torch.tensor(1e9, device="cpu").to(getattr(torch, name)))


@spelled("numpy.asarray", "numpy.asanyarray", "numpy.array", "numpy.astype", "torch.Tensor.astype")
@spelled("torch.as_tensor", "torch.tensor", "torch.Tensor.type", "torch.Tensor.type_as")
@on_values
def _converted(x: Any, dtype: Any = None, *, device: Any = None, copy: Any = None) -> Any:
    return _cast(x, None if dtype is None else name_of_type(dtype))


@spelled("torch.Tensor.to")
@on_values
def _to(x: Any, *args: Any, **options: Any) -> Any:
    """The type may stand anywhere among a device and some flags."""
    given = (*args, options.get("dtype"), options.get("other"), options.get("tensor"))
    types = [
        each for each in given if not isinstance(each, str | int | None) and type(each).__name__ != "device"
    ]
    return _converted(x, *types[:1])


def _fixed(name: str) -> Callable[..., Any]:
    return on_values(lambda x: _cast(x, name))


for _name in FORMATS:
    spelled(f"numpy.{_name}", f"ml_dtypes.{_name}")(_fixed(_name))
_METHODS = {"double": "float64", "float": "float32", "half": "float16", "int": "int32", "long": "int64"}
for _method, _name in (_METHODS | {"bfloat16": "bfloat16", "bool": "bool"}).items():
    spelled(f"torch.Tensor.{_method}")(_fixed(_name))


def _finfo(library: str) -> None:
    @spelled(f"{library}.finfo")
    @on_values
    def finfo(dtype: Any) -> Any:
        name, module = name_of_type(dtype), sys.modules[library]
        if name == OPERANDS:
            active().notes.reads_type = True
            return TracedLimits(traced)
        return module.finfo(getattr(module, name))


for _library in ("numpy", "jax.numpy", "ml_dtypes", "torch"):  # NumPy's first, since jax.numpy follows it
    _finfo(_library)
spelled("numpy.result_type")(on_values(lambda x: TracedType(name_of_type(x))))
spelled("torch.is_floating_point")(on_values(lambda x: not v.is_counted(node_of(x))))
