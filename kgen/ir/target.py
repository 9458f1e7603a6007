"""The record that describes an instruction set. The records themselves are in kgen.targets."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from kgen.ir.dtypes import DType
from kgen.ir.ops import Op


@dataclass(frozen=True, repr=False)
class Target:
    """An instruction set."""

    name: str
    register_bits: int
    registers: int
    lacks: frozenset[Op]
    strict_min_max: bool = False  # whether MIN and MAX pass on a NaN in either operand
    streams: bool = False  # whether it has stores that bypass the cache
    needs: tuple[str, ...] = ()  # of the CPU, by NumPy's names
    soft_doubles: "Target | None" = None  # what float64 has instead, where that is done in software

    # Costs, in FMAs. Those of NEON and portable are estimates.
    tables: tuple[tuple[int, float], ...] = ()  # those worth trying: at most this many bytes, and a lookup
    division: float = 5
    queueing: float = 6  # setting a vector's rare lanes aside, and putting them back

    # For C++.
    guard: str = ""  # the preprocessor's condition for compiling it
    header: str = ""
    parts: tuple[str, ...] = ()  # the pieces of GCC's header that are used
    features: tuple[str, ...] = ()  # by the compilers' names, for the target attribute and run-time dispatch
    native: tuple[str, ...] = ()  # its registers of floats and of doubles

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"kgen.targets.records:{self.name.upper()}",)

    def has(self, op: Op) -> bool:
        return op not in self.lacks

    def lanes(self, dtype: DType) -> int:
        return max(self.register_bits // dtype.bits, 1)

    @property
    def is_scalar(self) -> bool:
        """One lane, and float64 in software."""
        return self.register_bits == 32
