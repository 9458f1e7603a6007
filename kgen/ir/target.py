"""The record that describes an instruction set. The records themselves are in kgen.targets."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from kgen.ir.dtypes import DType
from kgen.ir.ops import Op


@dataclass(frozen=True)
class Costs:
    """All that is known of a processor's speed. The unit is the throughput cost of an FMA.

    A pair is for float32 and for float64. The records in kgen.targets say where they differ from this.
    """

    tables: tuple[tuple[int, float], ...]  # those worth trying: at most this many bytes, and a lookup
    simple: float = 0.75  # a sum, a minimum, a select or an operation on bits
    comparison: float = 1.2
    division: float = 5
    square_root: float = 8
    double: float = 2  # how many times as much a step in float64 costs, in a float32 kernel
    spill: float = 0  # for each register of tables beyond a third of all registers
    chain: float = 0.25  # at least, for each cycle of a dependency chain

    vectors_per_branch: int = 4
    branch: float = 1  # how many times as much each step of a short rare path costs
    misprediction: float = 8
    restart: float = 24  # cycles of the chain that a mispredicted branch loses
    queue: float = 2  # having a long rare path, whose lanes are queued
    queueing: float = 6  # setting a vector's rare lanes aside, and putting them back
    rerun: float = 2  # how many times as much each step of a queued lane costs

    # What the search expects of things that it has not built yet.
    copy: float = 3.5  # below this, memory is the limit
    least_table: tuple[float, float] = 8, 22
    least_quotient: tuple[float, float] = 16, 26
    least_fading: float = 16  # a quotient in an exponential
    least_remedy: float = 12
    splitting: float = 6  # a table's pieces at corners
    mirroring: float = 1.2
    exp2: tuple[float, float] = 10, 15
    end: float = 4  # the most for one that is computed for every input and selected
    stopping: float = 3  # a clamp, a comparison and a select

    # The guarded path.
    guard: float = 1.5  # the comparison that leads to it
    guarded: tuple[float, float] = 4, 50  # how many times as much a formula costs there
    all_double: float = 2.2  # how many times as much a float32 kernel costs if it works in float64
    queued_array: float = 6  # for each array, in a vector of which any lane is queued


@dataclass(frozen=True, repr=False)
class Target:
    """An instruction set."""

    name: str
    register_bits: int
    registers: int
    lacks: frozenset[Op]
    costs: Costs
    strict_min_max: bool = False  # whether MIN and MAX pass on a NaN in either operand
    streams: bool = False  # whether it has stores that bypass the cache
    needs: tuple[str, ...] = ()  # of the CPU, by NumPy's names
    soft_doubles: "Target | None" = None  # what float64 has instead, where that is done in software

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
