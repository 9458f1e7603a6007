"""The two operations of formulas that SymPy has no word for."""

from typing import Any

import sympy


class detach(sympy.Function):  # type: ignore[misc]
    """Its argument's value, with no derivative."""

    @classmethod
    def eval(cls, x: Any) -> Any:
        return x if x.is_Number else None

    def fdiff(self, argindex: int = 1) -> Any:
        return sympy.S.Zero

    @staticmethod
    def _imp_(x: Any) -> Any:
        return x


class isnan(sympy.Function):  # type: ignore[misc]
    """1 for a NaN, and 0 for any other number."""

    @classmethod
    def eval(cls, x: Any) -> Any:
        return sympy.Integer(int(x is sympy.nan)) if x.is_Number else None

    def fdiff(self, argindex: int = 1) -> Any:
        return sympy.S.Zero
