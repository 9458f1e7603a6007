"""What the front end makes of a user's formula."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from numbers import Integral
from typing import Any

from kgen.ir.node import Node


@dataclass(frozen=True)
class Definition:
    """Formulas over named arguments. Every variable of the formulas is one of the arguments."""

    name: str
    doc: str | None
    arguments: tuple[str, ...]  # distinct Python identifiers, never "out"
    defaults: Mapping[str, Any]  # real numbers as the user wrote them; `constant` gives their meaning
    formulas: tuple[Node, ...]
    several: bool = False  # calls give a tuple, even of one result
    symbols: Mapping[str, Any] = field(default_factory=dict)  # the caller's SymPy symbols, by argument
    # Operands that callers pass whole, each with the neighbouring arguments that are its components.
    vectors: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def parameters(self) -> tuple[str, ...]:
        """What callers pass: the arguments, with each vector in place of its components."""
        owners = {name: vector for vector, components in self.vectors.items() for name in components}
        return tuple(dict.fromkeys(owners.get(name, name) for name in self.arguments))

    @property
    def signature(self) -> Signature:
        defaults = dict(self.defaults)
        for vector, components in self.vectors.items():
            if components[0] in defaults:
                defaults[vector] = tuple(defaults[name] for name in components)
        kind: Any = Parameter.POSITIONAL_OR_KEYWORD
        parameters: list[Parameter] = []
        for name in self.parameters:
            if name not in defaults and parameters and parameters[-1].name in defaults:
                kind = Parameter.KEYWORD_ONLY
            parameters.append(Parameter(name, kind, default=defaults.get(name, Parameter.empty)))
        return Signature(parameters)

    def argument(self, key: Any) -> str:
        """The argument or the vector that a name or a SymPy symbol stands for."""
        names = {str(symbol): name for name, symbol in self.symbols.items()}
        names |= {name: name for name in (*self.arguments, *self.vectors)}
        for vector, components in self.vectors.items():
            names |= {f"{vector}[{index}]": name for index, name in enumerate(components)}
        by_symbol = (name for name, symbol in self.symbols.items() if symbol == key)
        if (name := next(by_symbol, names.get(str(key)))) is None:
            raise ValueError(
                f"{self.name} has no argument {str(key)!r}. It has: {', '.join(self.parameters)}."
            )
        return name

    def components(self, key: Any) -> tuple[str, ...]:
        """The arguments that a name, a symbol or a sequence of them stands for."""
        if is_sequence(key):
            return tuple(name for each in key for name in self.components(each))
        name = self.argument(key)
        return self.vectors.get(name, (name,))


def is_sequence(value: Any) -> bool:
    """Whether it lists names or symbols, as a list, an array or a SymPy matrix does."""
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | set | frozenset)


def check_sizes(sizes: Any, names: Iterable[str], owner: str) -> None:
    if not isinstance(sizes, Mapping):
        raise TypeError(f'sizes must map names to lengths, as in sizes={{"y": 3}}, not be {sizes!r}.')
    for vector, size in sizes.items():
        if str(vector) not in names:
            raise ValueError(f"sizes names {vector!r}, but {owner} has the arguments: {', '.join(names)}.")
        if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
            raise ValueError(f"The size of {vector} must be a whole number from 1 upwards, not {size!r}.")
