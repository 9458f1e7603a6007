"""What tracing notices about a function, besides its formula."""

import dis
from collections import Counter
from dataclasses import dataclass, field
from types import CodeType

from kgen.frontend.formats import FORMATS, Format

_TYPE_TESTS = {
    *("isinstance", "type", "__class__", "hasattr", "getattr", "isscalar", "is_tensor", "ndim", "iterable")
}


@dataclass
class Notes:
    """They tell on what plain operands the function can be run, and what to make of the results."""

    codes: list[CodeType] = field(default_factory=list)  # of the user's functions
    libraries: set[str] = field(default_factory=set)  # the packages whose names or methods it uses
    narrowest: Format = FORMATS["float64"]  # of the types that it converts to
    reads_type: bool = False  # `x.dtype`
    reads_changed_value: bool = False  # a value from before `+=`, which an array would have lost
    inverts: bool = False  # `~`, which is no negation on Python's booleans
    # Activations and what is under `numba.njit` or `jax.jit` would compile, so only the copy may be run.
    has_compiled_helpers: bool = False
    unseen_activations: int = 0  # calls that pass no stand-in, and would compile in the copy too
    # Variables that must be gone from the finished formula, each with the complaint if it is not.
    placeholders: dict[str, str] = field(default_factory=dict)

    def constructs(self) -> tuple[bool, bool]:
        """Whether the code asks for a type or an identity, and whether it has an `except`."""
        names: set[str] = set()
        counts: Counter[str] = Counter()
        pending = list(self.codes)
        while pending:
            code = pending.pop()
            pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
            names.update(code.co_names)
            counts.update(dis.opname[byte] for byte in code.co_code[::2])
        inspects = bool(names & _TYPE_TESTS or counts["IS_OP"] or counts["MATCH_CLASS"])
        return inspects, "suppress" in names or counts["PUSH_EXC_INFO"] > counts["WITH_EXCEPT_START"]
