"""The floating-point mode that kgen's own arithmetic needs, whatever the host program has set."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from kgen.system import host

P = ParamSpec("P")
T = TypeVar("T")


class default_float_mode:
    """Round to nearest, keep subnormals and trap nothing, on this thread. It is a decorator too."""

    def __enter__(self) -> None:
        self._found = host.get_float_mode()
        host.set_float_mode(host.DEFAULT_FLOAT_MODE)

    def __exit__(self, *exception: object) -> None:
        host.set_float_mode(self._found)

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        """With contextlib's decorator, a warning would take its frame for the user's."""

        @wraps(function)
        def in_default_mode(*args: P.args, **kwargs: P.kwargs) -> T:
            with default_float_mode():
                return function(*args, **kwargs)

        return in_default_mode
