"""Exports and stream models have no last resort. This looks for the inputs at which that shows."""

import numpy as np

from kgen.certify.scatter import count_for, errors_at, scattered
from kgen.ir.domain import declared_ranges
from kgen.ir.evaluate import evaluate, without_last_resort
from kgen.ir.kernel import Kernel, Request
from kgen.passes.prepare import output_name, prepared

_DECADES = 6  # the sizes of operands that have no declared range
_STEPS = 150_000


@np.errstate(all="ignore")
def find_miss(request: Request, kernel: Kernel) -> str | None:
    """Words on the most ordinary input at which the kernel misses the contract, if one is found."""
    if not kernel.programs:
        return None
    ranges = declared_ranges(request.formulas[0])
    outputs = [(names, index) for names in request.derivatives for index in range(len(request.formulas))]
    count = min(count_for(formula, _STEPS) for formula in request.formulas)
    points = scattered(request.operands, request.dtype, count, ranges, _DECADES)
    with without_last_resort() as open_lanes:
        results = evaluate(kernel.outputs, points, kernel.target)
    if not any(open_lanes):
        return None
    strangeness = sum(np.abs(np.log2(np.where(x == 0, 1, np.abs(x)))) for x in points.values())
    misses = []
    for (derivative, index), got in zip(outputs, results, strict=True):
        names = request.names(derivative, index)
        body, contract = prepared(request.formulas[index], names, request)
        errors, exact = errors_at(body, contract, points, got)
        for lane in np.flatnonzero(errors > contract.bound) if contract.promised else ():
            where = ", ".join(f"{name} = {request.dtype.numpy.type(x[lane])}" for name, x in points.items())
            what = output_name(request, names, index)
            misses.append(
                (np.take(strangeness, lane), f"at {where}, the {what} is {got[lane]}, not {exact[lane]:.9g}")
            )
    return min(misses)[1] if misses else None
