"""What the passes did to an activation, and which paths some data takes through it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kgen.api.specification import Specification
from kgen.ir.dtypes import DType
from kgen.ir.evaluate import evaluate, without_last_resort
from kgen.ir.graph import walk
from kgen.ir.kernel import Kernel, Request
from kgen.ir.ops import Op
from kgen.runtime.lowering import lowered

_MOST_POINTS = 20_000  # larger data is sampled


def explanation(f: Specification, dtype: DType, target: str | None, data: Mapping[str, Any]) -> str:
    """`data` has the operands that were passed, if any were."""
    request = f.request(tuple(data) or None, dtype, target)
    kernel, report = lowered(request)
    lines = [f"{f.name}{f.__signature__} in {dtype} on {request.target}", *str(report).splitlines()]
    if data:
        columns = np.broadcast_arrays(*data.values())
        size = columns[0].size
        chosen = (
            np.random.default_rng(0).integers(size, size=_MOST_POINTS) if size > _MOST_POINTS else slice(None)
        )
        shares = _shares(
            request, kernel, {name: x.flat[chosen] for name, x in zip(data, columns, strict=True)}
        )
        lines += [f"of these {size:,} inputs:", *(f"  {share:8.3%} {path}" for path, share in shares.items())]
    return "\n  ".join(lines)


def _shares(request: Request, kernel: Kernel, points: Mapping[str, Any]) -> dict[str, float]:
    """Of the inputs that need no rare path, and of those that reach each tier of the guarded path."""
    from kgen.passes.pipeline import guard_of

    count = max(len(next(iter(points.values()))), 1)
    always = walk(kernel.outputs)
    usual = set(kernel.outputs)
    for node in reversed(always):
        if node in usual:
            usual.update(node.args[::2] if node.op is Op.RARELY else node.args)
    masks = [node.args[0] for node in always if node in usual and node.op is Op.RARELY]
    paths = guard_of(request).paths
    with without_last_resort() as open_lanes:
        found = evaluate([*masks, *paths.values(), *kernel.outputs], points, kernel.target)
    shares = {"take the fast path alone": 1 - np.any(found[: len(masks)], axis=0).sum() / count}
    shares |= {
        f"are rerun in {name}": mask.sum() / count
        for name, mask in zip(paths, found[len(masks) :], strict=False)
    }
    return shares | ({"reach the last resort": sum(open_lanes) / count} if kernel.programs else {})
