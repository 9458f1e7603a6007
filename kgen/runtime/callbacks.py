"""Python functions that a kernel calls, on whichever thread runs it."""

from collections.abc import Callable
from typing import Any

from kgen.runtime import native
from kgen.runtime.library import ffi


def callback(signature: str, function: Callable[..., None]) -> Any:
    """A C function that returns void. Keep it alive for as long as a kernel has its address.

    An exception in it, Ctrl-C included, ends the kernel's call and is raised there. Until then it is skipped.
    """
    module = native.module()

    def unless_stopped(*arguments: Any) -> None:
        if not module.call_has_stopped():
            function(*arguments)

    def stop(kind: type, error: BaseException, traceback: Any) -> None:
        if not module.stop_call(error.with_traceback(traceback)):
            raise error  # a cfunc has no way to fail, so cffi prints it

    return ffi.callback(signature, unless_stopped, onerror=stop)
