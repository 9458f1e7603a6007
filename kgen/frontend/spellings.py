"""The register of names that other libraries give to operations on formulas."""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any, TypeAlias, TypeVar

# Takes formula nodes in place of numbers, and other options as they came. Gives a node.
Operation: TypeAlias = Callable[..., Any]
T = TypeVar("T", bound=Operation)

# A name in the first module means the same in the others, wherever they have it.
_FOLLOWERS = {
    "numpy": ("jax.numpy",),
    "scipy.special": ("jax.scipy.special", "torch.special"),
    "torch": ("torch.Tensor",),
}
_operations: defaultdict[str, dict[str, Operation]] = defaultdict(dict)


def spelled(*dotted_names: str, replace: bool = True) -> Callable[[T], T]:
    """Register an operation under names such as "numpy.clip". No library is imported."""

    def register(operation: T) -> T:
        for dotted in dotted_names:
            module, _, name = dotted.rpartition(".")
            for each in (module, *_FOLLOWERS.get(module, ())):
                if replace or name not in _operations[each]:
                    _operations[each][name] = operation
        return operation

    return register


def in_arrays(names: str) -> list[str]:
    """Each of some names, in NumPy and in PyTorch."""
    return [f"{module}.{name}" for name in names.split() for module in ("numpy", "torch")]


def on_sequences(operation: T) -> T:
    """Mark an operation that takes tuples of formulas too."""
    vars(operation)["takes_sequences"] = True
    return operation


def on_values(operation: T) -> T:
    """Mark an operation that takes the user's values as they came, and gives what the user gets."""
    vars(operation)["takes_values"] = True
    return on_sequences(operation)


def operation_of(function: Any) -> Operation | None:
    """What a library's function does to formulas."""
    if type(function) is MethodType:  # of a library's one instance, such as scipy.stats.norm
        for owner, operations in _operations.items():
            module, _, name = owner.rpartition(".")
            if module in sys.modules and vars(sys.modules[module]).get(name) is function.__self__:
                return operations.get(function.__name__)
    for module, operations in _operations.items():
        if module in sys.modules:
            known = _by_identity(module, len(vars(sys.modules[module])), len(operations))
            if id(function) in known:
                return known[id(function)][1]
    return None


def method_named(name: str) -> Operation | None:
    return _operations["torch.Tensor"].get(name)


@cache
def _by_identity(module: str, *sizes: int) -> dict[int, tuple[Any, Operation]]:
    """`sizes` only keys the cache, since a module that is being imported still grows."""
    members = vars(sys.modules[module])
    return {
        id(members[name]): (members[name], operation)
        for name, operation in _operations[module].items()
        if name in members
    }
