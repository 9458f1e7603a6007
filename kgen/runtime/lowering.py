"""Lowering, the costly step, behind the cache. A hit does not import the passes."""

import pickle
import sys
import warnings
from functools import lru_cache
from types import FrameType

from kgen.errors import AccuracyWarning
from kgen.ir.kernel import Kernel, Report, Request
from kgen.runtime.cache import cached, passes_fingerprint
from kgen.system.floats import default_float_mode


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
@default_float_mode()  # or a subnormal constant could be read as 0
def _lowered(request: Request) -> tuple[Kernel, Report]:
    def lower() -> bytes:
        from kgen.passes.pipeline import lower

        return pickle.dumps(lower(request), protocol=5)

    kernel, report = pickle.loads(cached(("lowered", request.digest, passes_fingerprint()), lower))
    return kernel, report


def _depth_inside_kgen() -> int:
    """The `stacklevel` at which the caller's warning points to the user's own line."""
    depth = 1
    frame: FrameType | None = sys._getframe(1)
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in ("kgen", "torch", "jax"):
        depth, frame = depth + 1, frame.f_back
    return depth
