"""An activation as a layer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgen.api.activation import Activation, activation
from kgen.api.stacks import split
from kgen.errors import KgenError

_FORMAT = 1


class Module(nn.Module):
    """The activation `f` with some of its operands held. `forward` takes the others.

    An `nn.Parameter` is learnt, a tensor or an array is a buffer, and a number is compiled in. With `dim`,
    operands that have one axis line up with that axis of the input, and keep the shape (C,) in checkpoints.
    A vector operand has its components along a further axis in front: (n,) or (n, C).
    """

    __module__ = "kgen.torch"  # the name in saved models, wherever the class may move

    def __init__(self, f: Activation, /, dim: int | None = None, **operands: Any) -> None:
        super().__init__()
        f = f if isinstance(f, Activation) else activation(f)
        if dim is not None and type(dim) is not int:
            raise TypeError(f"dim must be an axis or None, not {dim!r}.")
        for name in operands:
            if name not in f.parameters:
                raise TypeError(f"{f.name} has no operand {name!r}. It has: {', '.join(f.parameters)}.")
            if components := f.definition.vectors.get(name):
                split(operands[name], len(components), f"{f.name} takes a vector {name}")
        held = [name for name, x in operands.items() if isinstance(x, Tensor) or np.ndim(x)]
        numbers = {name: x for name, x in operands.items() if name not in held}
        self._configure(f.bind(**numbers) if numbers else f, dim, held)
        for name in self._held:
            if isinstance(operands[name], nn.Parameter):
                self.register_parameter(name, operands[name])
            else:
                self.register_buffer(name, torch.as_tensor(operands[name]))

    @property
    def activation(self) -> Activation:
        """`f`, with the numbers compiled in."""
        return self._f

    def forward(self, /, *inputs: Any, **named: Any) -> Any:
        if not (self._held or named):
            return self._f(*inputs)
        free, given = self._free, len(inputs)
        if given > len(free) or [name for name in named if name not in free[given:]]:
            raise TypeError(f"This {self._f.name} module takes the operands ({', '.join(free)}), once each.")
        held = [self._operand(name) for name in self._held]
        if self._dim is not None:
            held = self._lined_up(held, self._dim, (*zip(free, inputs, strict=False), *named.items()))
        if not named and self._f.parameters[given : given + len(held)] == self._held:
            return self._f(*inputs, *held)  # the quickest way to call
        return self._f(**dict(zip(free[:given] + self._held, (*inputs, *held), strict=True)), **named)

    def extra_repr(self) -> str:
        bound = [f"{name}={number}" for name, number in self._f.bound.items()]
        held = [f"{name}: {tuple(self._operand(name).shape)}" for name in self._held]
        return ", ".join([self._f.name, *bound, *held, *([] if self._dim is None else [f"dim={self._dim}"])])

    def __getstate__(self) -> dict[str, Any]:
        """nn.Module's own state, and one entry of kgen's. Every later version must be able to read it."""
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        settings = state.pop("_f"), state.pop("_dim"), state.pop("_held")
        del state["_free"]
        return {**state, "_kgen": (_FORMAT, *settings)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version, *settings = state["_kgen"]
        if version > _FORMAT:
            raise KgenError(f"This module was saved by a later kgen (format {version}). Upgrade kgen.")
        own = {name: value for name, value in state.items() if name != "_kgen"}
        super().__setstate__(own)  # type: ignore[no-untyped-call]
        self._configure(*settings)

    def _operand(self, name: str) -> Tensor:
        operand: Tensor = getattr(self, name)
        return operand

    def _lined_up(self, held: list[Tensor], dim: int, passed: Sequence[tuple[str, Any]]) -> list[Any]:
        """A vector's first axis counts its components, so it is those that have a rank and line up."""
        vectors = self._f.definition.vectors
        inputs = [x[0] if name in vectors else x for name, x in passed]

        def lined_up(name: str, x: Tensor) -> Any:
            if name not in vectors:
                return _aligned(x, dim, *inputs)
            components = split(x, len(vectors[name]), f"{self._f.name} takes a vector {name}")
            return [_aligned(each, dim, *inputs) for each in components]

        return [lined_up(name, x) for name, x in zip(self._held, held, strict=True)]

    def _configure(self, f: Activation, dim: int | None, held: list[str]) -> None:
        self._f, self._dim, self._held = _shared(f), dim, tuple(held)
        self._free = tuple(name for name in f.parameters if name not in held)


@torch.fx.wrap  # symbolic tracing knows no ranks; saved graphs hold this function's name
def _aligned(x: Tensor, dim: int, *inputs: Any) -> Tensor:
    rank = max([0] + [getattr(each, "ndim", 0) for each in inputs])
    if not -rank <= dim < rank:
        raise ValueError(f"dim={dim} is out of range for an input that has {rank} axes.")
    trailing = rank - 1 - dim % rank
    return x.view(-1, *[1] * trailing) if x.ndim == 1 and trailing else x


@lru_cache(maxsize=1024)
def _shared(f: Activation) -> Activation:
    """One object for equal activations, because torch.compile compiles a layer anew for each object."""
    return f
