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
from kgen.system.floats import default_float_mode

Names = tuple[str, ...]
_SETTINGS = ("by", "bound", "tolerance", "units", "partials", "shape")


class Specification:
    """A definition, the names it is differentiated by, its bound arguments and the accuracy asked of it.

    Derivatives and bound arguments go into requests unapplied, because the passes need the original formula.
    In a Jacobian or a Hessian, each formula is also differentiated by `partials` of its own, and the results
    fill leading axes of the given `shape`.
    """

    @default_float_mode()
    def __init__(
        self,
        definition: Definition,
        by: Names = (),
        bound: Mapping[str, Any] | None = None,
        tolerance: float | None = None,
        units: tuple[float, float] | None = None,
        partials: tuple[Names, ...] = (),
        shape: tuple[int, ...] | None = None,
    ) -> None:
        self.definition, self.by, self.bound, self.tolerance = definition, by, dict(bound or {}), tolerance
        self.units, self.partials, self.shape = units, partials, shape
        self.constants = tuple((name, constant(number)) for name, number in sorted(self.bound.items()))
        self.operands = tuple(name for name in definition.arguments if name not in self.bound)
        self.required = tuple(name for name in self.operands if name not in definition.defaults)
        self.several = definition.several
        self.is_stacked = bool(definition.vectors) or shape is not None  # whether results come as one array
        self.leading_shape = shape or ((len(definition.formulas),) if self.several else ())
        suffixes = ["_grad" if name == definition.arguments[0] else f"_d{name}" for name in by]
        self.name = self.__name__ = self.__qualname__ = definition.name + "".join(suffixes)
        self.__doc__ = f"The derivative of {definition.name} by {', '.join(by)}." if by else definition.doc
        self.__signature__ = replace(definition, arguments=self.operands).signature
        self.parameters = tuple(self.__signature__.parameters)  # the operands, with vectors whole

    @default_float_mode()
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
        settings = self.tolerance, latency, self.units
        return Request(
            formulas, passed, dtype, target, derivatives, constants, vjp, *settings, partials=self.partials
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments after the definition, in order."""
        return {name: getattr(self, name) for name in _SETTINGS}

    @property
    def entries(self) -> list[tuple[Node, Names]]:
        """Each result's formula, and what it alone is differentiated by."""
        formulas = self.definition.formulas
        return list(zip(formulas, self.partials or ((),) * len(formulas), strict=True))

    @cached_property
    @default_float_mode()
    def expr(self) -> Any:
        """The formula as a SymPy expression."""
        expression = to_sympy(self.applied)
        return expression.reshape(*self.leading_shape) if len(self.leading_shape) == 2 else expression

    @property
    def heading(self) -> Heading:
        """The comment that opens generated code."""
        formula = ", ".join(map(as_text, self.formulas))
        return Heading(self.name, f"({formula})" if self.several else formula, self.__doc__ or "")

    @cached_property
    @default_float_mode()
    def formulas(self) -> tuple[Node, ...]:
        """With the derivatives taken and the bound arguments put in."""
        replacements = {var(name): node for name, node in self.constants}
        formulas = [_derivative(formula, names + self.by) for formula, names in self.entries]
        return tuple(substitute(formula, replacements) for formula in formulas)

    @cached_property
    def applied(self) -> Definition:
        """A plain definition of what is computed."""
        return replace(self.definition, name=self.name, arguments=self.operands, formulas=self.formulas)

    @cached_property
    @default_float_mode()
    def digest(self) -> str:
        """The same in every process for the same name, formulas and settings."""
        constants = [(name, constant(number).digest) for name, number in self.definition.defaults.items()]
        constants += [(name, node.digest) for name, node in self.constants]
        formulas = [formula.digest for formula in self.definition.formulas]
        accuracy = self.tolerance, self.units
        stacking = self.partials, self.shape, sorted(self.definition.vectors.items())
        content = self.name, self.operands, formulas, self.several, self.by, constants, accuracy, stacking
        return blake2b(repr(content).encode(), digest_size=16).hexdigest()

    @property
    def accuracy(self) -> str:
        """What `within` has asked for, in words."""
        single, double = self.units or (0, 0)
        return f"within {single:g} units" + f" ({double:g} in float64)" * (double != single) if single else ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Specification) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        settings = [f", {name} bound to {number}" for name, number in self.bound.items()]
        settings += [f", within {self.tolerance:g}"] if self.tolerance else []
        settings += [f", {self.accuracy}"] if self.units else []
        return f"<kgen.Activation {self.name}{self.__signature__}{''.join(settings)}>"

    def _repr_latex_(self) -> Any:
        abridged = "..." in self.heading.formula  # written out in full, a graph can be exponentially long
        return None if abridged else self.expr._repr_latex_()

    @property
    def _first(self) -> str:
        if not self.operands:
            raise ValueError(f"{self.name} has no argument left to differentiate by.")
        return self.operands[0]

    def _components(self, *keys: Any) -> Names:
        """The operands that names, symbols and vectors stand for."""
        names = self.definition.components(keys)
        for place, name in enumerate(names):
            if name in self.bound:
                raise ValueError(f"{self.name} already has {name} bound to {self.bound[name]}.")
            if name in names[:place]:
                raise ValueError(f"The operand {name} of {self.name} is named twice.")
        if not names:
            raise ValueError(f"Name at least one operand of {self.name}: {', '.join(self.parameters)}.")
        return names


def _derivative(formula: Node, names: Names) -> Node:
    for name in names:
        from kgen.symbolic.differentiate import differentiate  # a kernel that is cached does without

        formula = differentiate(formula, name)
    return formula
