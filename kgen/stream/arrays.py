"""Arrays of weights, checked as they come in."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kgen.errors import KgenError
from kgen.system.floats import default_float_mode

Floats: TypeAlias = NDArray[np.float32]


@default_float_mode()
def checked(name: str, values: Any, shape: tuple[int | str, ...]) -> Floats:
    """A read-only float32 copy. In `shape`, a word stands for any size."""
    try:
        given = np.asarray(values)
    except ValueError:
        raise KgenError(
            f"{name} has rows of different lengths, and should have shape {_shown(shape)}"
        ) from None
    if given.dtype.kind not in "fiu":
        odd = next(
            (item for item in np.asarray(values, object).flat if type(item) not in (int, float)), values
        )
        raise KgenError(f"{name} should hold real numbers, and has {odd!r:.40}")
    check_shape(name, given, shape)
    with np.errstate(over="ignore", under="ignore"):
        array = np.array(given, np.float32, order="C")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise KgenError(f"{name}{where or ''} is {given[tuple(where)]}, which is not finite in float32")
    array.flags.writeable = False
    return array


def check_shape(name: str, array: NDArray[Any], shape: tuple[int | str, ...]) -> None:
    fits = [
        isinstance(wanted, str) or wanted == size for wanted, size in zip(shape, array.shape, strict=False)
    ]
    if array.ndim != len(shape) or not all(fits) or not array.size:
        raise KgenError(f"{name} has shape {_shown(array.shape)}, and should have shape {_shown(shape)}")


def checked_bias(name: str, values: ArrayLike | None, size: int) -> Floats:
    return checked(name, np.zeros(size) if values is None else values, (size,))


def _shown(shape: tuple[int | str, ...]) -> str:
    return str(shape).replace("'", "")
