"""How threads take turns to compile: one at a time in Python, and side by side in the C++ compiler."""

import threading

from kgen.system import host

# The passes share flint's precision and the GIL, and threads often want the same result.
_in_python = threading.RLock()
# Whoever holds one of these takes no other lock of kgen's.
_in_compiler = [threading.RLock() for _ in range(64)]


def exclusive() -> threading.RLock:
    """The lock for the work that is done in Python."""
    return _in_python


def building(name: str) -> threading.RLock:
    """The lock for building one library. Now and then two share it."""
    return _in_compiler[hash(name) % len(_in_compiler)]


# A fork waits for them all, or the child would inherit locks, pipes and half-done imports.
for _lock in (*_in_compiler, _in_python):  # a fork takes them from the last to the first
    host.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
