"""Exports and stream models have no last resort. This looks for the inputs at which that shows."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kgen.certify.contract import Contract
from kgen.certify.scatter import Points, count_for, errors_at, scattered
from kgen.ir.domain import declared_ranges
from kgen.ir.evaluate import evaluate, without_last_resort
from kgen.ir.kernel import Kernel, Request
from kgen.ir.node import Node
from kgen.passes.prepare import output_name, prepared

_DECADES = 6  # the sizes of operands that have no declared range
_STEPS = 150_000


@np.errstate(all="ignore")
def find_miss(request: Request, kernel: Kernel, held: Mapping[str, Sequence[float]]) -> str | None:
    """Words on the most ordinary input at which the kernel misses the contract, if one is found."""
    if not kernel.programs:
        return None
    ranges = declared_ranges(request.formulas[0])
    count = min(count_for(formula, _STEPS) for formula in request.formulas)
    points = with_held(scattered(request.operands, request.dtype, count, ranges, _DECADES), held, request)
    with without_last_resort() as open_lanes:
        results = evaluate(kernel.outputs, points, kernel.target)
    if not any(open_lanes):
        return None
    strangeness = sum(np.abs(np.log2(np.where(x == 0, 1, np.abs(x)))) for x in points.values())
    misses = []
    for (what, body, contract), got in zip(judged_outputs(request), results, strict=True):
        errors, exact = errors_at(body, contract, points, got)
        for lane in np.flatnonzero(errors > contract.bound) if contract.promised else ():
            where = ", ".join(f"{name} = {request.dtype.numpy.type(x[lane])}" for name, x in points.items())
            misses.append(
                (np.take(strangeness, lane), f"at {where}, the {what} is {got[lane]}, not {exact[lane]:.9g}")
            )
    return min(misses)[1] if misses else None


def judged_outputs(request: Request) -> Iterator[tuple[str, Node, Contract]]:
    """Each output's name, exact formula and contract."""
    for derivative in request.derivatives:
        for index, formula in enumerate(request.formulas):
            names = request.names(derivative, index)
            yield output_name(request, names, index), *prepared(formula, names, request)


def with_held(points: Points, held: Mapping[str, Sequence[float]], request: Request) -> Points:
    """A layer's parameters are known, so the points go through its channels in turn."""
    return points | {
        name: np.resize([request.dtype.round(x) for x in numbers], len(points[name]))
        for name, numbers in held.items()
    }
