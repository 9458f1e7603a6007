"""Vector operands. Each component becomes an argument of its own, so later stages see only numbers."""

import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from kgen.errors import KgenError
from kgen.frontend.components import has_vector, making_vectors, vector_of
from kgen.frontend.definition import Definition, check_sizes
from kgen.frontend.from_python import from_python
from kgen.frontend.parameters import call_with
from kgen.frontend.tracer import Tracer
from kgen.frontend.wrappers import entry_point


def from_python_of_vectors(
    function: Callable[..., Any], sizes: Mapping[str, int], name: str, origin: str
) -> Definition:
    """As `from_python`, where the arguments named in `sizes` have that many components."""
    function = entry_point(function)
    declared = inspect.signature(function).parameters
    check_sizes(sizes, declared, name)
    vectors: dict[str, tuple[str, ...]] = {}
    for vector, size in sizes.items():
        vectors[vector] = _component_names(vector, size, {*declared, *sum(vectors.values(), ())})
    parameters = [each for p in declared.values() for each in _flattened(p, vectors.get(p.name), name)]
    # A partial, because the tracer looks into one for the user's code.
    flat = partial(_regrouped, function, tuple(declared.values()), vectors)
    vars(flat)["__signature__"] = Signature(parameters)
    definition = from_python(flat, name, origin)
    doc = inspect.getdoc(function) if inspect.isfunction(function) else None
    return replace(definition, doc=doc, vectors=vectors)


def _component_names(vector: str, size: int, taken: set[str]) -> tuple[str, ...]:
    names = tuple(f"{vector}_{index}" for index in range(operator.index(size)))
    return _component_names(f"{vector}_", size, taken) if taken.intersection(names) else names


def _flattened(parameter: Parameter, components: Sequence[str] | None, owner: str) -> list[Parameter]:
    """All by keyword, which lets parameters with and without defaults stand in any order."""
    if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
        if components:
            raise ValueError(f"{owner} has {parameter}, and a vector is one plain argument. Drop the star.")
        return []
    if components is None:
        return [parameter.replace(kind=Parameter.KEYWORD_ONLY)]
    defaults = [Parameter.empty] * len(components)
    if parameter.default is not Parameter.empty:
        if np.shape(parameter.default) != (len(components),):
            raise ValueError(
                f"The default of {parameter.name} in {owner} must have {len(components)} components, "
                f"not be {parameter.default!r}."
            )
        defaults = list(parameter.default)
    pairs = zip(components, defaults, strict=True)
    return [Parameter(name, Parameter.KEYWORD_ONLY, default=default) for name, default in pairs]


def _regrouped(
    function: Callable[..., Any],
    declared: Sequence[Parameter],
    vectors: Mapping[str, Sequence[str]],
    /,
    **operands: Any,
) -> Any:
    """Call the user's function with the components put together again."""
    for vector, components in vectors.items():
        operands[vector] = _joined([operands.pop(name) for name in components])
    token = making_vectors.set(has_vector(operands.values()))
    try:
        results = call_with(function, declared, operands)
    finally:
        making_vectors.reset(token)
    if isinstance(results, tuple | list) and has_vector(results):
        raise KgenError("returns a vector among its results. Join them into one, as with np.hstack")
    return results


def _joined(components: list[Any]) -> Any:
    """The function is also run on plain numbers, to check its formula. Then it gets a plain array."""
    if type(components[0]) is Tracer:
        return vector_of(components)
    is_tensor = type(components[0]).__module__ == "torch"
    return (sys.modules["torch"] if is_tensor else np).hstack(components)
