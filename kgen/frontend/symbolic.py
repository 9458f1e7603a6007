"""Calls on tracers and on SymPy expressions, which build a formula instead of computing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kgen.frontend.components import for_each, has_components
from kgen.frontend.constants import constant
from kgen.frontend.definition import Definition
from kgen.frontend.paths import current
from kgen.frontend.stepwise import on_plain_operands
from kgen.frontend.tracer import Tracer, is_sympy, node_of, traced
from kgen.frontend.vocabulary import counted
from kgen.ir.graph import substitute
from kgen.ir.node import Node, var


def is_symbolic(operand: Any) -> bool:
    return type(operand) is Tracer or is_sympy(operand)


def to_sympy(definition: Definition) -> Any:
    """An expression in the caller's own symbols, or a column of them if there are several results."""
    import sympy

    from kgen.frontend.into_sympy import expressions_of

    known = {var(name): symbol for name, symbol in definition.symbols.items()}
    expressions = expressions_of(definition.formulas, known)
    return sympy.ImmutableMatrix(expressions) if definition.several else expressions[0]


def inline(definition: Definition, operands: Mapping[str, Any]) -> Any:
    """The results on symbolic operands. An argument that is left out takes its default."""
    given = {**definition.defaults, **operands}
    missing = sorted(frozenset().union(*(formula.variables for formula in definition.formulas)) - set(given))
    if missing:
        raise TypeError(f"{definition.name}() is missing {', '.join(missing)}")

    if trace := current.get():
        trace.notes.unseen_activations += 1

    def substituted(*nodes: Node) -> list[Node]:
        replacements = dict(zip(map(var, given), nodes, strict=True))
        return [substitute(formula, replacements) for formula in definition.formulas]

    results = apply_symbolically(substituted, list(given.values()))
    return tuple(results) if definition.several else results[0]


def apply_symbolically(build: Callable[..., Sequence[Node]], operands: Sequence[Any]) -> list[Any]:
    """Tracers inside a formula, and SymPy expressions outside one. An operand of None is passed on."""
    if has_components(operands):
        return list(for_each(lambda *items: apply_symbolically(build, items), operands, {}))
    trace = current.get()
    if trace and trace.is_plain:
        return on_plain_operands(build, operands)
    if trace or any(type(operand) is Tracer for operand in operands):
        nodes = [None if operand is None else node_of(operand) for operand in operands]
        return [traced(node, operands) for node in build(*nodes)]

    from kgen.frontend.into_sympy import expressions_of

    known: dict[Node, Any] = {}

    def placeholder(operand: Any) -> Node | None:
        if not is_sympy(operand):
            return None if operand is None else constant(operand)
        node = var(f"operand {len(known)}")
        is_condition = operand.is_Relational or operand.is_Boolean
        known[node > 0 if is_condition else node] = operand
        return counted(node > 0) if is_condition else node

    return expressions_of(build(*map(placeholder, operands)), known)
