"""How a loop reads or writes one operand."""

from dataclasses import dataclass
from enum import Enum


class Access(Enum):
    EACH = "each"  # one element for each iteration
    UNIFORM = "uniform"  # an input that holds for the whole call; what depends only on these is hoisted
    SUM = "sum"  # an output whose total over the call is added to one double
    ACCUMULATE = "accumulate"  # an output that is added to an array of doubles, element by element


@dataclass(frozen=True)
class Port:
    storage: str  # "float16", "bfloat16", "float32" or "float64"; sums are always kept in doubles
    access: Access = Access.EACH
