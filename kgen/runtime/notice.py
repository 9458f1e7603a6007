"""Telling someone at a terminal what a long wait is for."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

PATIENCE = 2  # seconds


@contextmanager
def compiling(what: str) -> Iterator[None]:
    """If the block takes long, a line says so, and another says when it is done."""
    is_over, is_late, start = threading.Event(), threading.Event(), time.monotonic()

    def watch() -> None:
        if not is_over.wait(PATIENCE):
            is_late.set()
            _say(f"compiling {what} ...")

    watcher = threading.Thread(target=watch, name="kgen notice", daemon=True)
    # A stream may be missing or closed, and no thread starts while Python exits.
    with suppress(AttributeError, ValueError, RuntimeError):
        if sys.stderr.isatty():
            watcher.start()
    try:
        yield
    finally:
        is_over.set()
        if watcher.is_alive():
            watcher.join()
    if is_late.is_set():
        _say(f"compiled {what} in {time.monotonic() - start:.1f} s")


def _say(text: str) -> None:
    with suppress(OSError):  # the terminal may have gone
        sys.stderr.write(f"kgen: {text}\n")
