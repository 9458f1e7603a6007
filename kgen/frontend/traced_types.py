"""What `x.dtype` is on a traced value. One formula serves every type, so it may not be known yet."""

import math
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from kgen.errors import KgenError
from kgen.frontend.formats import FORMATS, Format
from kgen.frontend.paths import active
from kgen.functions.markers import OPERAND_TYPES, by_type
from kgen.ir.node import Node, equal

OPERANDS = "the operands' type"
_WIDENING = ("float32", OPERANDS, "float64")  # every other float type is narrower
_LIMITS: dict[str, Callable[[Format], float]] = {
    "eps": lambda format: format.epsilon,
    "epsneg": lambda format: format.epsilon / 2,
    "max": lambda format: format.max,
    "min": lambda format: -format.max,
    "tiny": lambda format: format.tiny,
    "smallest_normal": lambda format: format.tiny,
    "smallest_subnormal": lambda format: format.tiny * format.epsilon,
    "resolution": lambda format: 10.0 ** math.ceil(math.log10(format.epsilon)),
    "nmant": lambda format: format.fraction_bits,
    "bits": lambda format: 2 + format.fraction_bits + (1 - format.least_exponent).bit_length(),
}


class TracedType:
    """The operands' type at the call, or the type that a value was converted to."""

    is_floating_point = True
    kind = "f"

    def __init__(self, name: str) -> None:
        self.type_name = name

    def __repr__(self) -> str:
        return self.type_name

    def __eq__(self, other: object) -> bool:
        """Like an `if`, this tries both answers."""
        names = {self.type_name, name_of_type(other)}
        if OPERANDS not in names or len(names) == 1:
            return len(names) == 1
        (name,) = names - {OPERANDS}
        if name not in OPERAND_TYPES:
            return False
        frame = sys._getframe(1)
        holds = equal(by_type(*range(len(OPERAND_TYPES))), OPERAND_TYPES.index(name))
        return active().decide(holds, (frame.f_code, frame.f_lasti))

    def __hash__(self) -> NoReturn:
        raise KgenError("x.dtype is used as a key, and is not known yet. Compare it with ==, or use finfo")

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy reads this. A constant loses nothing in float64."""
        return np.dtype(self.for_constants)

    @property
    def type(self) -> Any:
        return (lambda number: number) if self.type_name == OPERANDS else self.dtype.type

    @property
    def for_constants(self) -> str:
        return "float64" if self.type_name == OPERANDS else self.type_name


class TracedLimits:
    """`finfo` of the operands' type."""

    def __init__(self, traced: Any) -> None:
        self._traced = traced

    def __getattr__(self, name: str) -> Any:
        return self._traced(limit(name))


def limit(name: str) -> Node:
    """One of `finfo`'s numbers."""
    if name not in _LIMITS:
        raise KgenError(f"reads finfo's {name}, which kgen lacks. It has {', '.join(_LIMITS)}")
    return by_type(*(_LIMITS[name](FORMATS[each]) for each in OPERAND_TYPES))


def name_of_type(dtype: Any) -> str:
    """As NumPy names it, for any library's type, or an array that has it."""
    if isinstance(dtype, str) and dtype.startswith("torch."):  # as in x.type("torch.HalfTensor")
        dtype = getattr(sys.modules["torch"], dtype.rpartition(".")[2])
    if hasattr(type(dtype), "dtype") and not isinstance(dtype, TracedType):
        dtype = dtype.dtype
    if isinstance(dtype, TracedType):
        return dtype.type_name
    return str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else np.dtype(dtype).name


def promoted(names: Iterable[str]) -> str:
    """The type of a result, from its operands'."""
    distinct = set(names) or {OPERANDS}
    if len(distinct) == 1:
        return distinct.pop()
    return max(distinct & {*_WIDENING}, key=_WIDENING.index, default="float32")
