"""Two identity functions, by which the compiler's own rewrites speak to the error analysis."""

from kgen.ir.function import Function, condition, slope
from kgen.ir.node import const


def _identity(name: str, error: float) -> Function:
    return Function(
        name,
        exact=lambda x: x,
        partials=lambda x: (const(1),),
        expand=lambda m, x: x,
        range=lambda span: span,
        error=error,
        sensitivity=((condition(1), slope(1)),),
    )


# For a choice between two spellings that both hold, where an error in the argument does no harm.
roughly = _identity("roughly", 0)
# A series that was cut off once its terms fell below the working precision.
truncated = _identity("truncated", 1)
