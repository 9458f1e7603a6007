"""What `x.dtype` is on a traced value. A formula serves both working types, so it may not be known yet."""

import sys
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from kgen.errors import KgenError
from kgen.frontend.paths import active
from kgen.functions.markers import by_type
from kgen.ir.node import Node, const

WORKING = "the working type"
_WIDENING = ("float32", WORKING, "float64")  # every other float type is narrower


class TracedType:
    """The operands' working type, or the type that a value was converted to."""

    is_floating_point = True
    kind = "f"

    def __init__(self, name: str) -> None:
        self.type_name = name

    def __repr__(self) -> str:
        return self.type_name

    def __eq__(self, other: object) -> bool:
        """Like an `if`, this tries both answers."""
        names = {self.type_name, name_of_type(other)}
        if WORKING not in names or len(names) == 1:
            return len(names) == 1
        if names.isdisjoint(("float32", "float64")):
            return False
        frame = sys._getframe(1)
        return active().decide(by_type(0, 1) > 0, (frame.f_code, frame.f_lasti)) == ("float64" in names)

    def __hash__(self) -> NoReturn:
        raise KgenError("x.dtype is used as a key, and is not known yet. Compare it with ==, or use finfo")

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy reads this. A constant loses nothing in float64."""
        return np.dtype(self.for_constants)

    @property
    def type(self) -> Any:
        return (lambda number: number) if self.type_name == WORKING else self.dtype.type

    @property
    def for_constants(self) -> str:
        return "float64" if self.type_name == WORKING else self.type_name


class TracedLimits:
    """`finfo` of the working type."""

    def __init__(self, traced: Any) -> None:
        self._traced = traced

    def __getattr__(self, name: str) -> Any:
        return self._traced(limit(name))


def limit(name: str) -> Node:
    """One of `finfo`'s numbers."""
    return by_type(*(const(float(getattr(np.finfo(each), name))) for each in ("float32", "float64")))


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
    distinct = set(names) or {WORKING}
    if len(distinct) == 1:
        return distinct.pop()
    return max(distinct & {*_WIDENING}, key=_WIDENING.index, default="float32")
