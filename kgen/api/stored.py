"""The names by which pickles find kgen, which stay the same wherever the code moves."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def stored_as(module: str, name: str) -> Callable[[Any], Any]:
    """Pickles call the decorated class or function `module.name`. That module needs no file."""

    def register(thing: Any) -> Any:
        thing.__module__, thing.__qualname__ = module, name
        setattr(sys.modules.setdefault(module, ModuleType(module)), name, thing)
        return thing

    return register
