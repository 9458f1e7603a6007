"""Running a user's function itself, on each kind of operand that it seems to be written for."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kgen.frontend.formats import FORMATS
from kgen.frontend.notes import Notes
from kgen.frontend.paths import Trace, current
from kgen.ir.dtypes import FLOAT32, FLOAT64, DType
from kgen.system import host

Point: TypeAlias = Mapping[str, float]
Caller: TypeAlias = Callable[[Mapping[str, Any]], Any]

# The filters of warnings belong to the whole process, so threads take turns at replacing them.
_turn = threading.RLock()
host.register_at_fork(before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release)


class Outcome(NamedTuple):
    values: list[float]
    slopes: list[list[float]] | None = None  # of each result, by each operand
    changed_its_operands: bool = False


class Kind(NamedTuple):
    name: str
    dtype: DType
    run: Callable[[Caller, Point], Outcome]
    is_double: bool = False  # whether it surely computes in float64, unless the code converts


def kinds_for(notes: Notes, inspects: bool, catches: bool) -> list[Kind]:
    """Plain floats come first."""
    number = np.float64 if notes.inverts else float
    kinds = [Kind("floats", FLOAT64, partial(_on_operands, number, number), "torch" not in notes.libraries)]
    dtypes = (FLOAT64, FLOAT32) if notes.reads_type or notes.narrowest != FORMATS["float64"] else (FLOAT64,)
    if "jax" in notes.libraries:
        # A run starts JAX's backends and compiles each step, and JAX has neither state nor changes in place.
        array = partial(sys.modules["jax"].numpy.asarray, dtype="float32")
        kinds = [] if notes.reads_type else [kinds[0]._replace(is_double=False)]
        kinds.append(Kind("JAX arrays", FLOAT32, partial(_on_operands, array, array)))
        return kinds if inspects or catches else []
    if "numpy" in notes.libraries or notes.reads_changed_value or inspects:
        for dtype in dtypes:
            array = partial(np.full, 1, dtype=dtype.numpy)
            kinds.append(
                Kind(f"{dtype} arrays", dtype, partial(_on_operands, array, array), kinds[0].is_double)
            )
            if inspects:
                kinds.append(Kind("an array and floats", dtype, partial(_on_operands, array, float)))
    if "torch" in notes.libraries and (torch := sys.modules.get("torch")):
        for dtype in dtypes:
            tensor = partial(torch.tensor, dtype=getattr(torch, dtype.name), device="cpu")
            rounds_slopes = notes.narrowest.is_narrow
            run = partial(_on_operands, tensor, tensor) if rounds_slopes else partial(_with_slopes, tensor)
            kinds.append(Kind(f"{dtype} tensors", dtype, run))
            if inspects:
                kinds.append(Kind("a tensor and floats", dtype, partial(_on_operands, tensor, float)))
    return kinds


def outcomes(kind: Kind, call: Caller, points: list[Point]) -> dict[int, Outcome]:
    """By the places of the points at which the function returns."""
    found = {}
    with _quietly():
        for place, point in enumerate(points):
            try:
                found[place] = kind.run(call, point)
            except Exception:  # outside its domain, or not written for this kind of operand
                continue
    return found


@contextmanager
def _quietly() -> Iterator[None]:
    token = current.set(Trace(is_plain=True))
    try:
        with _turn, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        current.reset(token)


def _on_operands(
    first: Callable[..., Any], others: Callable[..., Any], call: Caller, point: Point
) -> Outcome:
    operands = {name: (others if place else first)(x) for place, (name, x) in enumerate(point.items())}
    values = list(map(_number, _results(call(operands))))
    return Outcome(values, None, list(map(_number, operands.values())) != list(point.values()))


def _with_slopes(tensor: Callable[..., Any], call: Caller, point: Point) -> Outcome:
    leaves = [tensor(x, requires_grad=True) for x in point.values()]
    operands = {name: leaf.clone() for name, leaf in zip(point, leaves, strict=True)}
    with _watcher()(list(operands.values())) as watcher:
        results = _results(call(operands))
    slopes = None
    if not watcher.saw_a_number:
        with suppress(RuntimeError):  # as when a saved tensor was changed in place
            slopes = [_gradient(result, leaves) for result in results]
    changed = list(map(_number, operands.values())) != list(point.values())
    return Outcome(list(map(_number, results)), slopes, changed)


def _gradient(result: Any, leaves: list[Any]) -> list[float]:
    if not getattr(result, "requires_grad", False):
        return [0.0] * len(leaves)
    grad = sys.modules["torch"].autograd.grad
    return list(map(_number, grad(result, leaves, retain_graph=True, materialize_grads=True)))


@cache
def _watcher() -> Any:
    import torch

    class Watcher(torch.overrides.TorchFunctionMode):
        """Notices code that takes a tensor for a number, as `math.exp` does. Autograd loses track there."""

        def __init__(self, operands: list[Any]) -> None:
            self.parameters, self.saw_a_number = operands[1:], False

        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            is_wrapped = function is torch.tensor and any(x is args[0] for x in self.parameters if args)
            self.saw_a_number |= is_wrapped or function in (torch.Tensor.__float__, torch.Tensor.item)
            return function(*args, **(kwargs or {}))

    return Watcher


def _results(returned: Any) -> list[Any]:
    if getattr(returned, "ndim", 0):
        return list(returned.reshape(-1))
    return list(returned) if isinstance(returned, tuple | list) or hasattr(returned, "rows") else [returned]


def _number(value: Any) -> float:
    return float(value.item() if hasattr(value, "item") else value)
