"""Whose code is this: the user's, or a library's?"""

import functools
import sys
from typing import Any

_LIBRARIES = sys.stdlib_module_names | {
    *("kgen", "numpy", "scipy", "sympy", "mpmath", "ml_dtypes", "torch", "jax", "jaxlib")
}
_STANDARD = functools.__file__.removesuffix("functools.py")


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def is_library(module: str | None) -> bool:
    return package_of(module) in _LIBRARIES


def is_library_code(namespace: dict[str, Any]) -> bool:
    """Whether these are a library's globals. A user's own module may be called `code` or `signal` too."""
    module = namespace.get("__name__")
    if package_of(module) in sys.stdlib_module_names:
        return str(namespace.get("__file__") or _STANDARD).startswith(_STANDARD)
    return is_library(module)
