"""Libraries' functions on vectors of traced values."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from kgen import functions as fn
from kgen.frontend import vocabulary as v
from kgen.frontend.components import Vector, as_vector, for_each, has_vector, making_vectors, objects
from kgen.frontend.origins import package_of
from kgen.frontend.spellings import on_sequences, operation_of, spelled
from kgen.frontend.tracer import Tracer, call
from kgen.ir.node import Node, select

_ARRAY_LIBRARIES = ("numpy", "torch", "jax")
_FILLERS = {"zeros": 0, "ones": 1, "empty": None}
_NUMPY_NAMES = {"cat": "concatenate", "tensor": "array", "mv": "matmul", "linalg_norm": "norm"}


def call_on_vectors(
    function: Any, args: tuple[Any, ...], options: dict[str, Any], on_numbers: Callable[..., Any]
) -> Any:
    """The result of a call that takes or makes a vector, and else NotImplemented.

    `on_numbers(function, args, options)` makes a call that does neither.
    """
    name = getattr(function, "__name__", "")
    home = package_of(getattr(function, "__module__", None))
    if making_vectors.get() and home in _ARRAY_LIBRARIES and name in _FILLERS and args:
        shape = args if home == "torch" and isinstance(args[0], int) else args[0]
        return as_vector(np.full(shape, _FILLERS[name], object))
    if not has_vector((*args, *options.values())):
        return NotImplemented
    operation = operation_of(function)
    if hasattr(operation, "takes_sequences") and operation:
        return call(operation, name, args, options)
    is_reduction = name in ("max", "min") and not has_vector(args[1:]) and ("dim" in options or len(args) < 2)
    if home in _ARRAY_LIBRARIES and (is_reduction or not operation) and not isinstance(function, np.ufunc):
        return _in_numpy(function, home, _NUMPY_NAMES.get(name, name), args, options)
    if isinstance(function, np.ufunc) and function.signature:
        return function(*args, **options)
    if operation or isinstance(function, np.ufunc):
        return for_each(lambda *items, **named: on_numbers(function, items, named), args, options)
    return NotImplemented


def _in_numpy(function: Any, home: str, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Sums, products and rearrangements: NumPy does them on any objects, for PyTorch and JAX too."""
    if home != "numpy":
        function = getattr(np, name, None) or getattr(np.linalg, name, None)
        if function is None:
            raise v.unsupported(f"{home}.{name}")
        options = {"axis" if key == "dim" else key: value for key, value in options.items()}
    return as_vector(function(*map(_for_numpy, args), **options))


def _for_numpy(value: Any) -> Any:
    """Traced numbers and other libraries' constants, as arrays that NumPy takes for its own."""
    if type(value) in (list, tuple) and has_vector(value):
        return [_for_numpy(item) for item in value]
    is_foreign = hasattr(type(value), "tolist") and not isinstance(value, np.ndarray | np.generic)
    return objects(value).view(Vector) if is_foreign or type(value) is Tracer else value


def _peak(terms: tuple[Node, ...]) -> Node:
    """A shift that keeps exponentials in range. It cancels, so it needs no derivative."""
    largest = reduce(v.maximum, terms)
    return v.detach(select(abs(largest) < math.inf, largest, v.ZERO))


def _along(a: Any, *axes: Node | None) -> tuple[Node, ...]:
    """The terms of a reduction, whose only axis is that of the components."""
    is_flat = isinstance(a, tuple) and a and all(isinstance(term, Node) for term in a)
    if not is_flat or any(axis is not None and axis.number not in (0, -1) for axis in axes):
        raise TypeError("only the components of a vector can be reduced")
    return tuple(a)


@spelled("scipy.special.logsumexp", "torch.logsumexp", "jax.nn.logsumexp")
@on_sequences
def _logsumexp(a: Any, axis: Node | None = None, b: Any = None, dim: Node | None = None) -> Node:
    terms = _along(a, axis, dim)
    weights = b if isinstance(b, tuple) else (v.ONE if b is None else b,) * len(terms)
    peak = _peak(terms)
    shifted = [weight * fn.exp(term - peak) for weight, term in zip(weights, terms, strict=True)]
    return peak + fn.log(reduce(add, shifted))


@spelled("scipy.special.softmax", "torch.softmax", "torch.nn.functional.softmax", "jax.nn.softmax")
@on_sequences
def _softmax(a: Any, axis: Node | None = None, dim: Node | None = None) -> tuple[Node, ...]:
    terms = _along(a, axis, dim)
    peak = _peak(terms)
    shifted = [fn.exp(term - peak) for term in terms]
    return tuple(term / reduce(add, shifted) for term in shifted)


@spelled("scipy.special.log_softmax", "torch.log_softmax", "torch.nn.functional.log_softmax")
@spelled("jax.nn.log_softmax")
@on_sequences
def _log_softmax(a: Any, axis: Node | None = None, dim: Node | None = None) -> tuple[Node, ...]:
    terms = _along(a, axis, dim)
    peak = _peak(terms)
    total = reduce(add, [fn.exp(term - peak) for term in terms])
    return tuple(term - peak - fn.log(total) for term in terms)
