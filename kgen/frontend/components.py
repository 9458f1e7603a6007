"""What a user's function holds in place of a vector operand: an array of traced values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from kgen.frontend.spellings import method_named

# While a formula of vectors runs, its constant arrays count as vectors, and new ones can hold traced values.
making_vectors = ContextVar("making_vectors", default=False)


class Vector(np.ndarray[Any, Any]):
    """NumPy indexes, slices and rearranges it. Arithmetic goes to each component in turn.

    NumPy's own loops over objects would ask each comparison for its truth, and so split the trace.
    """

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return item.item() if isinstance(item, Vector) and not item.ndim else item  # as from y[..., 0]

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, out: Any = None, **options: Any) -> Any:
        if ufunc.signature:  # matmul and its kind, which use the components' + and *
            result = ufunc(*map(objects, args), **options)
        elif method == "__call__":
            result = for_each(ufunc, args, {})
        else:
            pairwise = np.frompyfunc(ufunc, 2, 1, identity=None)
            result = getattr(pairwise, method)(*map(objects, args), **options)
        if out is None:
            return as_vector(result)
        out[0][...] = objects(result)
        return out[0]

    def __getattr__(self, name: str) -> Any:
        """A tensor's elementwise methods, such as `y.exp()`."""
        if method_named(name) is None:
            raise AttributeError(f"calls y.{name} on a vector, which kgen cannot compile")

        def method(*args: Any, **options: Any) -> Any:
            return for_each(
                lambda x, *rest, **named: getattr(x, name)(*rest, **named), (self, *args), options
            )

        return method

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        return self.copy() if np.dtype(dtype) == object else self.__getattr__("astype")(dtype)

    def mean(self, axis: int | None = None, **_: Any) -> Any:  # type: ignore[override]
        return self.sum(axis) / (self.size if axis is None else self.shape[axis])


def vector_of(components: Iterable[Any]) -> Vector:
    return np.fromiter(components, object).view(Vector)


def as_vector(value: Any) -> Any:
    """An array of objects as a Vector, and anything else as it is."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.view(Vector) if value.ndim else value.item()
    return value


def has_vector(values: Iterable[Any]) -> bool:
    return any(type(x) is Vector or (type(x) in (list, tuple) and has_vector(x)) for x in values)


def has_components(operands: Iterable[Any]) -> bool:
    """Whether an elementwise operation on these is one for each component."""
    return any(type(x) is Vector or (making_vectors.get() and _is_array(x)) for x in operands)


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "tolist") and bool(np.ndim(value))


def objects(value: Any) -> np.ndarray[Any, Any]:
    """A plain array of the components of a vector, a sequence or a constant array. A number has no axis."""
    if isinstance(value, list | tuple):
        return np.stack([objects(item) for item in value]) if value else np.empty(0, object)
    if isinstance(value, np.ndarray) or _is_array(value):
        return np.asarray(value).astype(object)
    boxed = np.empty((), object)
    boxed[()] = value
    return boxed


def for_each(function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """`function` on each component of operands that broadcast. Several results give as many Vectors."""
    operands = np.broadcast_arrays(*map(objects, (*args, *options.values())))
    results = [
        function(*items[: len(args)], **dict(zip(options, items[len(args) :], strict=True)))
        for items in zip(*(operand.flat for operand in operands), strict=True)
    ]
    shape = operands[0].shape
    if results and isinstance(results[0], list | tuple):
        return type(results[0])(vector_of(column).reshape(shape) for column in zip(*results, strict=True))
    return as_vector(vector_of(results).reshape(shape))
