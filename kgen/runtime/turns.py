"""How threads take turns to compile: one at a time in Python, and side by side in the C++ compiler."""

from __future__ import annotations

import threading
from itertools import chain
from weakref import WeakValueDictionary

from kgen.system import host

# The passes share flint's precision and the GIL, and threads often want the same result.
_in_python = threading.RLock()
# The libraries that are being built. Whoever builds one takes no other lock of kgen's.
_building: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
_held_for_fork: list[threading.RLock] = []


def exclusive() -> threading.RLock:
    """The lock for the work that is done in Python."""
    return _in_python


def building(name: str) -> threading.RLock:
    """The lock for building one library. Ask for it under `exclusive`, and take it afterwards."""
    return _building.setdefault(name, threading.RLock())


def _before_fork() -> None:
    """It waits for every turn, or the child would inherit locks, pipes and half-done imports."""
    for lock in chain([_in_python], _building.values()):
        lock.acquire()
        _held_for_fork.append(lock)


def _after_fork() -> None:
    for lock in [_held_for_fork.pop() for _ in range(len(_held_for_fork))]:
        lock.release()


host.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
