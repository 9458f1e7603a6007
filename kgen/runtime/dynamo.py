"""Keeping torch.compile, which traces whatever Python it meets, out of kgen, without importing PyTorch."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def untraced(function: T) -> T:
    """Have torch.compile call the function once, in place of tracing it. It must give plain data.

    This is the mark that `torch.compiler.assume_constant_result` makes.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


def uncompiled(function: Callable[..., T], *args: Any) -> T:
    """Call it as plain Python, with all that it calls, even from a function that torch.compile is running."""
    if "torch._dynamo" in sys.modules:
        function = sys.modules["torch"].compiler.disable(function)
    return function(*args)
