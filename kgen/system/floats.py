"""The floating-point mode that kgen's own arithmetic needs, whatever the host program has set."""

from collections.abc import Iterator
from contextlib import contextmanager

from kgen.system import host


@contextmanager
def default_float_mode() -> Iterator[None]:
    """Round to nearest, keep subnormals and trap nothing, on this thread. It is a decorator too."""
    found = host.get_float_mode()
    host.set_float_mode(host.DEFAULT_FLOAT_MODE)
    try:
        yield
    finally:
        host.set_float_mode(found)
