"""What an Activation computes, apart from how it is called."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

from kgen.codegen.heading import Heading
from kgen.frontend import Definition, constant, to_sympy
from kgen.ir.dtypes import FLOAT32, DType
from kgen.ir.graph import substitute
from kgen.ir.kernel import Request
from kgen.ir.node import Node, var
from kgen.ir.target import Target
from kgen.ir.text import as_text
from kgen.runtime.target import target_named

Names = tuple[str, ...]


class Specification:
    """A definition, the names it is differentiated by, its bound arguments and the accuracy asked of it.

    Derivatives and bound arguments go into requests unapplied, because the passes need the original formula.
    """

    def __init__(
        self,
        definition: Definition,
        by: Names = (),
        bound: Mapping[str, Any] | None = None,
        tolerance: float | None = None,
        units: float | None = None,
    ) -> None:
        self.definition, self.by, self.bound, self.tolerance = definition, by, dict(bound or {}), tolerance
        self.units = units
        self.constants = tuple((name, constant(number)) for name, number in sorted(self.bound.items()))
        self.operands = tuple(name for name in definition.arguments if name not in self.bound)
        self.required = tuple(name for name in self.operands if name not in definition.defaults)
        self.several = definition.several
        suffixes = ["_grad" if name == definition.arguments[0] else f"_d{name}" for name in by]
        self.name = self.__name__ = self.__qualname__ = definition.name + "".join(suffixes)
        self.__doc__ = f"The derivative of {definition.name} by {', '.join(by)}." if by else definition.doc
        self.__signature__ = replace(definition, arguments=self.operands).signature

    def request(
        self,
        passed: Names | None = None,
        dtype: DType = FLOAT32,
        target: str | Target | None = None,
        derivatives: tuple[Names, ...] = ((),),
        vjp: bool = False,
        latency: bool = False,
    ) -> Request:
        """For a kernel of the operands `passed`, with the others' defaults compiled in."""
        passed = self.required if passed is None else passed
        defaults = [
            (name, constant(self.definition.defaults[name])) for name in self.operands if name not in passed
        ]
        derivatives = tuple(self.by + names for names in derivatives)
        constants = tuple(sorted([*self.constants, *defaults], key=lambda pair: pair[0]))
        formulas, target = self.definition.formulas, target_named(target)
        return Request(
            formulas, passed, dtype, target, derivatives, constants, vjp, self.tolerance, latency, self.units
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments after the definition, in order."""
        return {"by": self.by, "bound": self.bound, "tolerance": self.tolerance, "units": self.units}

    @cached_property
    def expr(self) -> Any:
        """The formula as a SymPy expression."""
        return to_sympy(self.applied)

    @property
    def heading(self) -> Heading:
        """The comment that opens generated code."""
        formula = ", ".join(map(as_text, self.formulas))
        return Heading(self.name, f"({formula})" if self.several else formula, self.__doc__ or "")

    @cached_property
    def formulas(self) -> tuple[Node, ...]:
        """With the derivatives taken and the bound arguments put in."""
        formulas = self.definition.formulas
        for name in self.by:
            from kgen.symbolic.differentiate import differentiate

            formulas = tuple(differentiate(formula, name) for formula in formulas)
        replacements = {var(name): node for name, node in self.constants}
        return tuple(substitute(formula, replacements) for formula in formulas)

    @cached_property
    def applied(self) -> Definition:
        """A plain definition of what is computed."""
        return replace(self.definition, name=self.name, arguments=self.operands, formulas=self.formulas)

    @cached_property
    def digest(self) -> str:
        """The same in every process for the same name, formulas and settings."""
        constants = [(name, constant(number).digest) for name, number in self.definition.defaults.items()]
        constants += [(name, node.digest) for name, node in self.constants]
        formulas = [formula.digest for formula in self.definition.formulas]
        accuracy = self.tolerance, self.units
        content = self.name, self.operands, formulas, self.several, self.by, constants, accuracy
        return blake2b(repr(content).encode(), digest_size=16).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Specification) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        settings = [f", {name} bound to {number}" for name, number in self.bound.items()]
        settings += [f", within {self.tolerance:g}"] if self.tolerance else []
        settings += [f", within {self.units:g} units"] if self.units else []
        return f"<kgen.Activation {self.name}{self.__signature__}{''.join(settings)}>"

    def _repr_latex_(self) -> Any:
        abridged = "..." in self.heading.formula  # written out in full, a graph can be exponentially long
        return None if abridged else self.expr._repr_latex_()

    @property
    def _first(self) -> str:
        if not self.operands:
            raise ValueError(f"{self.name} has no argument left to differentiate by.")
        return self.operands[0]

    def _operand(self, key: Any) -> str:
        name = self.definition.argument(key)
        if name in self.bound:
            raise ValueError(f"{self.name} already has {name} bound to {self.bound[name]}.")
        return name
