"""Python functions and SymPy expressions become formulas here, and formulas become SymPy."""

from kgen.frontend import casts, libraries, losses, special  # noqa: F401  (importing registers the spellings)
from kgen.frontend.constants import constant
from kgen.frontend.defining import define
from kgen.frontend.definition import Definition
from kgen.frontend.encoding import decode, encode
from kgen.frontend.symbolic import inline, is_symbolic, to_sympy

__all__ = ["Definition", "constant", "decode", "define", "encode", "inline", "is_symbolic", "to_sympy"]
