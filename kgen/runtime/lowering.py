"""Lowering, the costly step, behind the cache. A hit does not import the passes."""

import pickle
import sys
import warnings
from functools import lru_cache
from types import FrameType

from kgen.errors import AccuracyWarning
from kgen.ir.dtypes import DTYPES
from kgen.ir.graph import walk
from kgen.ir.kernel import Kernel, Report, Request
from kgen.ir.node import Node
from kgen.runtime.cache import cached, passes_fingerprint

_FORMAT = "lowered 1"  # names the layout of `_encode`


def lowered(request: Request, *, name: str = "A formula", warn: bool = True) -> tuple[Kernel, Report]:
    """The kernel and report of a request. `name` is what an AccuracyWarning calls the formula."""
    kernel, report = _lowered(request)
    misses = [str(verdict) for verdict in report.verdicts if not verdict.passed]
    if warn and misses:
        warnings.warn(
            f"{name}({', '.join(request.operands)}) misses the accuracy contract in {request.dtype}. "
            f"The worst error in {'; in '.join(misses)}. Its explain() shows what was tried.",
            AccuracyWarning,
            stacklevel=_depth_inside_kgen(),
        )
    return kernel, report


@lru_cache(maxsize=256)
def _lowered(request: Request) -> tuple[Kernel, Report]:
    def lower() -> bytes:
        from kgen.passes.pipeline import lower

        return _encode(*lower(request))

    return _decode(cached((_FORMAT, request.digest, passes_fingerprint()), lower), request)


def _encode(kernel: Kernel, report: Report) -> bytes:
    """As a flat list of nodes, because pickle would recurse over a graph."""
    index = {node: i for i, node in enumerate(walk([*kernel.inputs, *kernel.outputs]))}
    rows = [
        (node.op, [index[arg] for arg in node.args], node.value, str(node.dtype), kernel.labels.get(node))
        for node in index
    ]
    inputs, outputs = ([index[node] for node in nodes] for nodes in (kernel.inputs, kernel.outputs))
    return pickle.dumps((rows, inputs, outputs, report), protocol=5)


def _decode(content: bytes, request: Request) -> tuple[Kernel, Report]:
    rows, inputs, outputs, report = pickle.loads(content)
    nodes: list[Node] = []
    labels = {}
    for op, args, value, dtype, label in rows:
        nodes.append(Node(op, tuple([nodes[i] for i in args]), value, DTYPES[dtype]))
        if label is not None:
            labels[nodes[-1]] = label
    inputs, outputs = (tuple(nodes[i] for i in indices) for indices in (inputs, outputs))
    return Kernel(inputs, outputs, request.dtype, request.target, labels), report


def _depth_inside_kgen() -> int:
    """The `stacklevel` at which the caller's warning points to the user's own line."""
    depth = 1
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in ("kgen", "torch", "jax"):
        depth, frame = depth + 1, frame.f_back
    return depth
