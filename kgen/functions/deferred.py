"""flint and what is built on it, imported on first use: tracing and cached kernels need none of it."""

from importlib import import_module
from typing import Any

_HOMES = {
    "arb": "flint",
    "arb_mat": "flint",
    "precision": "kgen.numerics.balls",
    "chebyshev_points": "kgen.numerics.fit",
    "errors_by_length": "kgen.numerics.fit",
    "with_excess": "kgen.numerics.fit",
    "fit": "kgen.numerics.fit",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return globals().setdefault(name, getattr(import_module(_HOMES[name]), name))
