"""Lowering, the costly step, behind the cache. A hit does not import the passes."""

import pickle
import sys
import warnings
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


def warn_if_it_misses(request: Request, name: str) -> str | None:
    """For code that has no last resort. Gives the text of the AccuracyWarning too, for a header."""
    if not lowered(request)[0].programs:
        return None

    def look() -> bytes:
        from kgen.passes.standalone import find_miss

        slopes = replace(request, vjp=False)
        return (find_miss(slopes, lowered(slopes)[0]) or "").encode()

    if not (miss := cached(("miss", request.digest, passes_fingerprint()), look).decode()):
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
