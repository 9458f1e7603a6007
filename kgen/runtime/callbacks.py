"""Python functions that a kernel calls, on whichever thread runs it."""

from collections.abc import Callable
from traceback import clear_frames
from typing import Any

from kgen.runtime import native
from kgen.runtime.library import ffi

_alive: list[Any] = []


def callback(signature: str, function: Callable[..., None]) -> Any:
    """A C function that returns void. It lives for good, as do the kernels that are given its address.

    An exception in it, Ctrl-C included, ends the kernel's call and is raised there. Until then it is skipped.
    """
    module = native.module()

    def unless_stopped(*arguments: Any) -> None:
        if not module.call_has_stopped():
            function(*arguments)

    def stop(kind: type, error: BaseException, traceback: Any) -> None:
        is_in_call = module.stop_call(error.with_traceback(traceback))
        # Ctrl-C can land between a context manager's entry and its block. The frames then keep its lock held,
        # and the call would wait for ever on a thread that needs it.
        clear_frames(traceback)
        if not is_in_call:
            raise error  # a cfunc has no way to fail, so cffi prints it

    made = ffi.callback(signature, unless_stopped, onerror=stop)
    _alive.append(made)
    return made
