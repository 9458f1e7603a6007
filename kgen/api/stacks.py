"""Calls on vector operands, and calls whose results come stacked in one array or summed.

The kernels and the adapters know only separate operands and results. So these calls go to a flat
activation, which has an operand for each component and an output for each distinct result that is not zero.
"""

import math
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from kgen.api.adapters import adapter_for, stacked
from kgen.api.sparsity import Sparsity
from kgen.api.specification import Names, Specification
from kgen.runtime import arrays
from kgen.runtime.dynamo import untraced
from kgen.runtime.routine import packed_address

Shape = tuple[int, ...]
_ALL_AXES = -1  # as a set of bits
_ZERO = -1  # a cell that no output fills, as in templates/runtime/stacks.h


class Stack:
    """How the results of `f` lie along an array's leading axes, and which outputs of `flat` fill them."""

    def __init__(self, f: Specification, make: Callable[..., Any]) -> None:
        """`make(definition, *settings)` gives an Activation."""
        self.name, self.vectors, self.shape = f.name, f.definition.vectors, f.leading_shape
        sparsity = {formula: Sparsity(formula) for formula in set(f.definition.formulas) if f.partials}
        outputs: dict[tuple[Any, Names], int] = {}
        self.cells = [
            _ZERO
            if names and sparsity[formula].vanishes(f.by + names)
            else outputs.setdefault((formula, tuple(sorted(names))), len(outputs))  # derivatives commute
            for formula, names in f.entries
        ]
        kept, by = zip(*(outputs or f.entries[:1]), strict=True)
        if not outputs:
            self.cells[0] = 0  # a kernel needs an output
        definition = replace(f.definition, formulas=kept, several=True, vectors={})
        settings = f.settings | {"partials": by if f.partials else (), "shape": None}
        self.flat = make(definition, *settings.values())
        self._layouts: dict[Names, tuple[Any, ...]] = {}
        self._compiled: dict[Names, bytearray] = {}

    def call(self, names: Names, operands: tuple[Any, ...], out: Any = None) -> Any:
        components, values = self.flatten(names, operands)
        if adapter := adapter_for(values):
            result = self._stacked(adapter.apply(self.flat, components, values))
        elif (result := self._natively(components, values, out, 0)) is NotImplemented:
            result = self._on_converted(components, values, 0)
        else:
            return result
        return result if out is None else self._deliver(result, out)

    def value_and_grad(self, names: Names, operands: tuple[Any, ...], shapes: Sequence[Shape]) -> Any:
        """For an activation that stacks values and then gradients, whose leading axes are `shapes`."""
        both = self.call(names, operands)
        return _rows(both, 0, shapes[0]), _rows(both, math.prod(shapes[0]), shapes[1])

    def sum(self, names: Names, operands: tuple[Any, ...], axis: Any) -> Any:
        is_usual = axis is None and operands and type(operands[0]) is np.ndarray and names in self._layouts
        if is_usual and (result := self._natively(names, operands, None, _ALL_AXES)) is not NotImplemented:
            return result
        components, values = self.flatten(names, operands)
        axes = None if axis is None else _normalized(axis, max([0, *map(_rank, values)]))
        if axes == ():
            return self.call(names, operands)
        if adapter := adapter_for(values):
            if not adapter.total:
                raise TypeError(f"{self.name}.sum takes arrays. A formula has no axes to sum over.")
            return self._stacked(adapter.total(self.flat, components, values, axes))
        summed = _ALL_AXES if axes is None else sum(1 << each for each in axes)
        result = self._natively(components, values, None, summed)
        return self._on_converted(components, values, summed) if result is NotImplemented else result

    def vjp(self, dy: Any, names: Names, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        """A gradient for each operand. A vector's is stacked, unless its components differ in shape."""
        rows: Sequence[Any] = [dy]
        for size in self.shape:
            rows = [each for row in rows for each in split(row, size, f"{self.name} needs a gradient dy")]
        shares: dict[int, list[Any]] = {}
        for cell, row in zip(self.cells, rows, strict=True):
            shares.setdefault(cell, []).append(row)
        upstream = tuple([reduce(add, each) for cell, each in shares.items() if cell != _ZERO])
        components, values = self.flatten(names, operands)
        passed = dict(zip(components, values, strict=True))
        found = dict(zip(components, self.flat.vjp(upstream, **passed), strict=True))

        def gradient(name: str) -> Any:
            if name not in self.vectors:
                return found[name]
            parts = tuple([found[each] for each in self.vectors[name]])
            return stacked(parts, (len(parts),)) if len({np.shape(x) for x in parts}) == 1 else parts

        return tuple([gradient(name) for name in names])

    def flatten(self, names: Names, operands: Sequence[Any]) -> tuple[Names, tuple[Any, ...]]:
        """The names and values of the operands, with each vector's components in its place."""
        components: list[str] = []
        values: list[Any] = []
        for name, operand in zip(names, operands, strict=True):
            if name in self.vectors:
                components += self.vectors[name]
                values += split(operand, len(self.vectors[name]), f"{self.name} takes a vector {name}")
            else:
                components.append(name)
                values.append(operand)
        return tuple(components), tuple(values)

    def layout(self, names: Names) -> tuple[Any, ...]:
        """What the native code needs for a call that passes `names`: see templates/runtime/stacks.h."""
        if names not in self._layouts:
            components = tuple(each for name in names for each in self.vectors.get(name, (name,)))
            sizes = [len(self.vectors.get(name, ())) for name in names]
            lists = (array("q", each).tobytes() for each in (sizes, self.shape, self.cells))
            compile_packed = partial(packed_address, self.flat.request(components), self.name)
            compiled = self._compiled.setdefault(components, bytearray(16))
            self._layouts[names] = self.flat.routine(components), *lists, compile_packed, compiled
        return self._layouts[names]

    def _natively(self, names: Names, operands: tuple[Any, ...], out: Any, summed: int) -> Any:
        return _native_call()(self.layout(names), operands, out, summed)

    def _on_converted(self, names: Names, operands: tuple[Any, ...], summed: int) -> Any:
        converted = arrays.as_floats(operands)
        if (result := self._natively(names, converted, None, summed)) is NotImplemented:
            shapes = ", ".join(f"{name} {np.shape(x)}" for name, x in zip(names, converted, strict=True))
            raise ValueError(f"The operands of {self.name} could not be broadcast together: {shapes}.")
        return result

    def _stacked(self, outputs: Sequence[Any]) -> Any:
        if not self.shape:
            return outputs[0]
        return stacked([None if cell == _ZERO else outputs[cell] for cell in self.cells], self.shape)

    def _deliver(self, result: Any, out: Any) -> Any:
        is_rows = isinstance(out, tuple | list) and self.shape
        return arrays.deliver(tuple(result) if is_rows else result, out)


@cache
def _native_call() -> Any:
    from kgen.runtime import native  # at the first call, so that `import kgen` stays quick

    return native.module().call_stacked


def split(vector: Any, size: int, expectation: str) -> Sequence[Any]:
    """The components of a sequence, or of an array along its first axis."""
    if not isinstance(rank := getattr(vector, "ndim", 1), int):  # torch.fx knows no shapes
        return [vector[index] for index in range(size)]
    if isinstance(vector, str | bytes | Mapping | set | frozenset):
        raise TypeError(f"{expectation} of {size} components, as an array or a sequence, not {vector!r}.")
    if not hasattr(vector, "__len__") or rank == 0:
        raise ValueError(f"{expectation} of {size} components, not a single number.")
    if len(vector) != size:
        found = f"the shape {tuple(vector.shape)}" if hasattr(vector, "shape") else len(vector)
        raise ValueError(f"{expectation} of {size} components along its first axis, but this has {found}.")
    return tuple(vector.to_numpy() if hasattr(vector, "iloc") else vector)  # pandas would give its labels


def _rows(stack: Any, start: int, shape: Shape) -> Any:
    """The rows from `start` on that fill the leading axes `shape`."""
    if not shape:
        return stack[start]
    return stack[start : start + math.prod(shape)].reshape(*shape, *stack.shape[1:])


@untraced
def _normalized(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(normalize_axis_tuple(axis, rank))


def _rank(operand: Any) -> int:
    return int(operand.ndim if hasattr(operand, "ndim") else np.ndim(operand))
