"""Running a module beside what may replace it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from kgen.errors import KgenError
from kgen.torch.converting.layer import Converted
from kgen.torch.converting.recording import Recording, state_of, with_state
from kgen.torch.module import _aligned

_LONGEST_AXIS = 12  # in a probe, but for the channels
_OTHER_EXTENTS = (2, 3, 4, 5, 6, 7)
_MOST_AXES = 5
# Of the largest result. The original runs in doubles, so this allows for the replacement's rounding alone.
_TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


class Example(NamedTuple):
    """One way in which the model calls a module."""

    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[torch.dtype, ...]
    keywords: tuple[str, ...]  # of the last inputs
    result_type: torch.dtype

    def run(self, module: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
        positional = len(inputs) - len(self.keywords)
        named = dict(zip(self.keywords, inputs[positional:], strict=True))
        result: Tensor = module(*inputs[:positional], **named)
        return result


def channel_axis(module: nn.Module, recording: Recording, example: Example) -> int | None:
    """The axis of the inputs that the module lines its operands up with, or None if they just broadcast.

    An example cannot tell the second axis from the last but one, so the module is tried on other ranks too.
    """
    if not recording.rearranges:
        return None
    state = {path: _random(x.shape).abs() + 0.5 for path, x in state_of(module).items()}
    original, formula, trials = with_state(module, state), recording.formula(), []
    for shapes in _probes(example, state):
        inputs = list(map(_random, shapes))
        with suppress(RuntimeError, IndexError, ValueError, AssertionError):  # it does not take this shape
            result = example.run(original, _copies(inputs))
            if result.ndim <= inputs[0].ndim or inputs[0].ndim >= len(example.shapes[0]):
                trials.append((inputs, result))

    def agrees(dim: int | None, inputs: list[Tensor], want: Tensor) -> bool:
        with suppress(RuntimeError, ValueError):  # the shapes do not broadcast
            held = {name: state[path] for name, path in recording.paths.items()}
            if dim is not None:
                rows = held.keys() - recording.sizes.keys()
                held |= {name: _aligned(held[name].reshape(-1), dim, *inputs) for name in rows}
            got = formula(**dict(zip(recording.inputs, _copies(inputs), strict=True)), **held)
            return _is_close(got, want)
        return False

    rank = len(example.shapes[0])
    for dim in (None, *range(rank), *range(-rank, 0)):
        if trials and all(agrees(dim, *trial) for trial in trials):
            return dim
    raise KgenError("it rearranges its elements")


def compare(module: nn.Module, replacement: Converted, example: Example) -> None:
    """Raises unless the two have the same value and gradients, on random inputs like the example's."""
    state = state_of(module)
    shapes = _cropped(example, state)
    inputs = [_random(shape).to(dtype) for shape, dtype in zip(shapes, example.dtypes, strict=True)]
    ours = _outcome(replacement, state, inputs, example)
    doubles = {path: x.double() if x.is_floating_point() else x for path, x in state.items()}
    theirs = _outcome(module, doubles, [x.double() for x in inputs], example)
    if ours["value"].dtype != example.result_type:
        raise KgenError(f"it gives {example.result_type}, and the kernel would give {ours['value'].dtype}")
    for what, got in ours.items():
        if not _is_close(got, theirs[what], ours["value"].dtype):
            raise KgenError(f"the kernel's {what} differs from its own")


@torch.no_grad()
def changes(module: nn.Module, example: Example) -> tuple[bool, bool]:
    """Whether a call writes to its inputs, and whether to the module's parameters or buffers."""
    state = {path: 100 * _random(x.shape) for path, x in state_of(module).items()}
    inputs = list(map(_random, _cropped(example, state)))
    used, stand_in = (
        _copies(inputs),
        with_state(module, dict(zip(state, _copies(state.values()), strict=True))),
    )
    example.run(stand_in, used)
    kept = map(torch.equal, state.values(), state_of(stand_in).values())
    return not all(map(torch.equal, inputs, used)), not all(kept)


@torch.inference_mode(False)
@torch.enable_grad()
def _outcome(
    module: nn.Module, state: dict[str, Tensor], inputs: list[Tensor], example: Example
) -> dict[str, Any]:
    """The value and the gradients, of a copy, so that the module's own `grad`s stay as they are."""
    state = {path: x.detach().clone().requires_grad_(x.is_floating_point()) for path, x in state.items()}
    inputs = [x.clone().requires_grad_() for x in inputs]
    leaves = {f"input {place}": x for place, x in enumerate(inputs)} | state
    leaves = {name: x for name, x in leaves.items() if x.requires_grad}
    value = example.run(with_state(module, state), _copies(inputs))
    if not value.requires_grad:
        raise KgenError("its result has no gradient")
    weights = torch.linspace(0.5, 1, value.numel()).bfloat16().to(value.dtype).view(value.shape)
    gradients = torch.autograd.grad(value, list(leaves.values()), weights, materialize_grads=True)
    return {
        "value": value.detach(),
        **{f"gradient by {name}": g for name, g in zip(leaves, gradients, strict=True)},
    }


def _is_close(got: Tensor, want: Tensor, dtype: torch.dtype = torch.float64) -> bool:
    """Where the original is NaN, the kernel may have found a limit."""
    if got.shape != want.shape:
        return False
    tolerance = max(_TOLERANCES[dtype], _TOLERANCES[got.dtype])
    scale = want.nan_to_num(0, 0, 0).abs().mean().item()
    close = torch.isclose(got.double(), want.to(got.dtype).double(), tolerance, tolerance * scale)
    return bool((close | want.isnan()).all())


def _copies(tensors: Iterable[Tensor]) -> list[Tensor]:
    """For a module that may work in place."""
    return [x.clone() for x in tensors]


def _random(shape: Sequence[int]) -> Tensor:
    return 2 * torch.randn(tuple(shape), dtype=torch.float64)


def _cropped(example: Example, state: dict[str, Tensor]) -> list[list[int]]:
    channels = {extent for x in state.values() for extent in (*x.shape, x.numel())}
    return [[n if n in channels else min(n, _LONGEST_AXIS) for n in shape] for shape in example.shapes]


def _probes(example: Example, state: dict[str, Tensor]) -> Iterator[list[list[int]]]:
    """The inputs' shapes: the example's, and those of each rank with the channels along each axis."""
    yield _cropped(example, state)
    channels = max([2, *(x.numel() for x in state.values())])
    others = [extent for extent in _OTHER_EXTENTS if extent != channels]
    for rank in range(1, _MOST_AXES + 1):
        for axis in range(rank):
            yield [[*others[:axis], channels, *others[axis : rank - 1]]] * len(example.shapes)
