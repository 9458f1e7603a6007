"""A wide program: plain data that a small interpreter runs, so that a formula's rare path costs no compiling.

The interpreter has a row of slots, each of which holds a vector of balls. The operands come first, and then
the results. templates/wide.h and `interpret` are its two forms.
"""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

# The states of a result.
DECIDED, SINGULAR, IMPRECISE = 0, 1, 2
# Instructions other than steps, whose numbers follow these. CALL runs the rows from 0 to the first RETURN.
RETURN, CALL, CONSTANT, RETURN_IF_DECIDED, FIRST_STEP = range(5)
ROW = 6  # the instruction, the slot that it writes, and up to four that it reads
CALL_PREFIX = "call_"  # of the step that a function's record gives


@dataclass(frozen=True, repr=False)
class Program:
    operands: int
    results: int
    slots: int
    steps: tuple[str, ...]
    constants: tuple[tuple[float, ...], ...]
    rows: tuple[tuple[int, ...], ...]
    entry: int  # the first row to run
    problem: bytes  # for the last resort, pickled so that a cached kernel loads without flint

    @cached_property
    def key(self) -> int:
        """By which a kernel names it to the last resort."""
        content = repr((self.steps, self.constants, self.rows)).encode() + self.problem
        return int.from_bytes(blake2b(content, digest_size=8).digest())

    def __repr__(self) -> str:
        return f"program {self.key:x}"
