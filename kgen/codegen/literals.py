"""Numbers as C++ text that reads back to the same bits."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np

from kgen.ir.dtypes import FLOAT32, DType

C_TYPES = {"float16": "Half", "bfloat16": "BFloat", "float32": "float", "float64": "double"}


def literal(number: float, dtype: DType) -> str:
    if not math.isfinite(number):
        return "KGEN_NAN" if math.isnan(number) else f"{'-' if number < 0 else ''}KGEN_INFINITY"
    if dtype != FLOAT32:
        return repr(float(number))
    # Not str(), which follows NumPy's print options.
    return f"{float(np.format_float_scientific(np.float32(number)))!r}f"


def table(name: str, entries: Sequence[float], dtype: DType) -> str:
    numbers = ", ".join(literal(entry, dtype) for entry in entries)
    rows = textwrap.fill(
        numbers, 108, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
    # A stream layer's template may use only some of the functions that it is given.
    declared = f"[[maybe_unused]] alignas(64) static constexpr {C_TYPES[dtype.name]}"
    return f"{declared} {name}[{len(entries)}] = {{\n{rows}}};"
