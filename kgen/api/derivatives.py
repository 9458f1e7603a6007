"""The kinds of derivative, each as the definition and the changed settings of a new Activation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from kgen.api.specification import Names, Specification
from kgen.frontend import Definition
from kgen.ir.node import Node

Derived = tuple[Definition, dict[str, Any]]


def one_output(f: Specification, subject: str) -> None:
    if (count := len(f.definition.formulas)) > 1:
        raise ValueError(f"{subject} needs a formula with one output, and {f.name} has {count}.")


def _derivative(f: Specification, names: Names) -> Derived:
    return f.definition, {"by": f.by + names}


def _jacobian(f: Specification, names: Names) -> Derived:
    return _stacked(f, "jacobian", _slopes(f.entries, names), (*f.leading_shape, len(names)))


def _hessian(f: Specification, names: Names) -> Derived:
    one_output(f, "A Hessian")
    return _stacked(f, "hessian", _slopes(_slopes(f.entries, names), names), (len(names), len(names)))


def _with_gradient(f: Specification, names: Names) -> Derived:
    """The values and then the Jacobian, along one axis."""
    entries = f.entries + _slopes(f.entries, names)
    return _stacked(f, "with_gradient", entries, (len(entries),))


def _slopes(entries: Sequence[tuple[Node, Names]], names: Names) -> list[tuple[Node, Names]]:
    return [(formula, (*by, name)) for formula, by in entries for name in names]


def _stacked(
    f: Specification, kind: str, entries: list[tuple[Node, Names]], shape: tuple[int, ...]
) -> Derived:
    formulas, partials = zip(*entries, strict=True)
    name = f"{f.definition.name}_{kind}"
    definition = replace(f.definition, name=name, doc=None, formulas=formulas, several=True)
    return definition, {"partials": partials, "shape": shape}


DERIVATIVES: dict[str, Callable[[Specification, Names], Derived]] = {
    "derivative": _derivative,
    "jacobian": _jacobian,
    "hessian": _hessian,
    "with_gradient": _with_gradient,
}
