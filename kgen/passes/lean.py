"""Takes the wide balls out of a kernel for a microcontroller, unless samples show that it needs them.

In software doubles they take tens of kilobytes of flash and over a kilobyte of stack. Without them, a lane
that no tier is sure of keeps its float64 result.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kgen.certify.scatter import Points, errors_at, scattered
from kgen.ir.domain import declared_ranges
from kgen.ir.dtypes import FLOAT32
from kgen.ir.evaluate import evaluate, without_last_resort
from kgen.ir.graph import rewrite
from kgen.ir.kernel import Kernel, Request
from kgen.ir.node import Node, maximum, minimum
from kgen.ir.ops import Op
from kgen.passes.standalone import judged_outputs, with_held

# What an infinite first operand becomes in float64. Far beyond float32, most formulas are at their limits.
# The nearer of these leaves room for a fifth power.
_INFINITIES = (math.inf, 2.0**300, 2.0**190)
_DECADES = 4  # the sizes of parameters that have no declared range
_SAMPLES, _AT_INFINITY = 2000, 16


@np.errstate(all="ignore")
def leanest(request: Request, kernel: Kernel, slopes: Kernel, held: Mapping[str, Sequence[float]]) -> Kernel:
    """`slopes` is the kernel without its upstream gradients, and `held` has the values that operands take."""
    if not kernel.programs or kernel.dtype is not FLOAT32:
        return kernel
    first = next((name for name in request.operands if name not in held), None)
    keeps_up = _judge(request, slopes, held, first)
    infinity = next((each for each in _INFINITIES if keeps_up(_cut(slopes, first, each))), None)
    return kernel if infinity is None else _cut(kernel, first, infinity)


def _cut(kernel: Kernel, first: str | None, infinity: float) -> Kernel:
    def rule(node: Node) -> Node | None:
        match node.op, node.args:
            case Op.SELECT, (_, Node(op=Op.CONVERT, args=(Node(op=Op.RESULT),)), guess):
                return guess
            case Op.RARELY, (_, slow, fast) if slow is fast:
                return fast
            case Op.CONVERT, (Node(op=Op.VAR, value=name),) if name == first and infinity < math.inf:
                return maximum(-infinity, minimum(infinity, node))
        return None

    return replace(kernel, outputs=tuple(rewrite(output, rule) for output in kernel.outputs))


def _judge(
    request: Request, whole: Kernel, held: Mapping[str, Sequence[float]], first: str | None
) -> Callable[[Kernel], bool]:
    """Whether a kernel keeps the contract wherever the whole one does.

    That is asked for any `first` operand beside moderate others. Elsewhere it is to be finite at least.
    """
    ranges = declared_ranges(request.formulas[0])
    draw = partial(scattered, request.operands, request.dtype, _SAMPLES, ranges)
    anywhere, moderate = with_held(draw(), held, request), with_held(draw(_DECADES), held, request)
    if first:
        moderate[first][::2] = anywhere[first][::2]
        moderate[first][:_AT_INFINITY] = np.resize([math.inf, -math.inf], _AT_INFINITY)

    def run(kernel: Kernel, points: Points) -> list[np.ndarray]:
        with without_last_resort():
            return evaluate(kernel.outputs, points, kernel.target)

    finite, wanted = np.isfinite(run(whole, anywhere)), run(whole, moderate)

    def keeps_up(lean: Kernel) -> bool:
        if (finite & ~np.isfinite(run(lean, anywhere))).any():
            return False
        for (_, body, contract), got, want in zip(
            judged_outputs(request), run(lean, moderate), wanted, strict=True
        ):
            differ = (got != want) & ~(np.isnan(got) & np.isnan(want))
            if differ.any():
                points = {name: x[differ] for name, x in moderate.items()}
                errors, _ = errors_at(body, contract, points, got[differ])
                # The reference has no value at a limit, so there the two have to agree.
                agree = np.isclose(got, want, contract.bound * request.dtype.epsilon / 2, contract.floor)
                if not ((errors <= contract.bound) | agree[differ]).all():
                    return False
        return True

    return keeps_up
