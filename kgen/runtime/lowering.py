"""Lowering, the costly step, behind the cache. A hit does not import the passes."""

import pickle
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from types import FrameType

from kgen.errors import AccuracyWarning
from kgen.ir.kernel import Kernel, Report, Request
from kgen.runtime.cache import cached, passes_fingerprint
from kgen.system.floats import default_float_mode


@lru_cache(maxsize=256)
@default_float_mode()  # or a subnormal constant could be read as 0
def lowered(request: Request) -> tuple[Kernel, Report]:
    def lower() -> bytes:
        from kgen.passes.pipeline import lower

        return pickle.dumps(lower(request), protocol=5)

    kernel, report = pickle.loads(cached(("lowered", request.digest, passes_fingerprint()), lower))
    return kernel, report


def standalone_kernel(request: Request, held: Mapping[str, Sequence[float]]) -> Kernel:
    """For an export. `held` has the values of those operands that are a layer's parameters."""
    kernel, _ = lowered(request)
    if not (request.target.is_scalar and kernel.programs):
        return kernel

    def cut() -> bytes:
        from kgen.passes.lean import leanest

        slopes = replace(request, vjp=False)
        return pickle.dumps(leanest(slopes, kernel, lowered(slopes)[0], held), protocol=5)

    lean: Kernel = pickle.loads(cached(("lean", request.digest, held, passes_fingerprint()), cut))
    return lean


def warn_if_it_misses(
    request: Request, name: str, held: Mapping[str, Sequence[float]] | None = None
) -> str | None:
    """For code that has no last resort. Gives the text of the AccuracyWarning too, for a header."""
    if not lowered(request)[0].programs:
        return None

    def look() -> bytes:
        from kgen.passes.standalone import find_miss

        slopes = replace(request, vjp=False)
        return (find_miss(slopes, lowered(slopes)[0], held or {}) or "").encode()

    if not (miss := cached(("miss", request.digest, held, passes_fingerprint()), look).decode()):
        return None
    text = (
        f"{name}({', '.join(request.operands)}) misses the accuracy contract in {request.dtype} "
        f"as standalone code: {miss}. If such inputs do not occur, declare the ranges with restrict()."
    )
    warnings.warn(text, AccuracyWarning, stacklevel=_depth_inside_kgen())
    return text


def _depth_inside_kgen() -> int:
    """The `stacklevel` at which the caller's warning points to the user's own line."""
    depth = 1
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in ("kgen", "torch", "jax"):
        depth, frame = depth + 1, frame.f_back
    return depth
