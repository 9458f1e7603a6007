"""What the front end makes of a user's formula."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import Parameter, Signature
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

    @property
    def signature(self) -> Signature:
        kind: Any = Parameter.POSITIONAL_OR_KEYWORD
        parameters: list[Parameter] = []
        for name in self.arguments:
            if name not in self.defaults and parameters and parameters[-1].name in self.defaults:
                kind = Parameter.KEYWORD_ONLY
            parameters.append(Parameter(name, kind, default=self.defaults.get(name, Parameter.empty)))
        return Signature(parameters)

    def argument(self, key: Any) -> str:
        """The argument that a name or a SymPy symbol stands for."""
        by_symbol = {symbol: name for name, symbol in self.symbols.items()}
        by_text = {str(symbol): name for name, symbol in self.symbols.items()}
        name: str | None = by_symbol.get(
            key, str(key) if str(key) in self.arguments else by_text.get(str(key))
        )
        if name is None:
            raise ValueError(
                f"{self.name} has no argument {str(key)!r}. It has: {', '.join(self.arguments)}."
            )
        return name
