"""The `args` of SymPy expressions, read as `lambdify` reads them, and a Python name for each."""

import keyword
import re
import unicodedata
from typing import Any

import sympy
from sympy.core.function import AppliedUndef
from sympy.matrices.expressions.matexpr import MatrixElement

from kgen.errors import KgenError
from kgen.frontend.definition import check_sizes, is_sequence

# What may stand for an argument.
VARIABLES = (sympy.Symbol, sympy.Indexed, MatrixElement, AppliedUndef, sympy.Derivative)


def named_arguments(
    free: list[Any], args: Any, sizes: Any, owner: str
) -> tuple[dict[str, Any], dict[str, tuple[str, ...]]]:
    """Each argument's symbol, and each vector's arguments. `free` are the expressions' variables."""
    by_name = {str(part): part for part in free}

    def symbol(arg: Any) -> Any:
        return by_name.get(arg, sympy.Symbol(arg)) if isinstance(arg, str) else arg

    listed = _listed(free, args)
    check_sizes(sizes, [str(arg) for arg in listed if not is_sequence(arg)], owner)
    lengths = {str(key): size for key, size in sizes.items()}
    listed = [_expanded(arg, lengths.get(str(arg))) for arg in listed]
    groups = [[*map(symbol, arg)] if is_sequence(arg) else [symbol(arg)] for arg in listed]
    symbols = [each for group in groups for each in group]
    if not (groups and all(groups) and all(isinstance(each, VARIABLES) for each in symbols)) or (
        len(set(symbols)) < len(symbols)
    ):
        raise KgenError(f"has args={args}. Give a list of distinct symbols, and of flat lists of them")
    vectors = [group for arg, group in zip(listed, groups, strict=True) if is_sequence(arg)]
    names = _identifiers([*map(_text, symbols), *map(_vector_text, vectors)])
    name_of = dict(zip(symbols, names, strict=False))
    components = [tuple(name_of[each] for each in vector) for vector in vectors]
    arguments = {name: each for each, name in name_of.items()}
    return arguments, dict(zip(names[len(symbols) :], components, strict=True))


def _listed(free: list[Any], args: Any) -> list[Any]:
    if args is None:
        if len(set(free)) != 1:
            found = f"the symbols {', '.join(sorted(map(str, set(free))))}" if free else "no symbol"
            raise KgenError(f"has {found}. Give the arguments in order, as in args=[x, b]")
        return free[:1]
    if isinstance(args, set | frozenset) and len(args) > 1:
        raise KgenError("has a set for args, and a set has no order. Give a list")
    is_one = isinstance(args, (str, sympy.IndexedBase, sympy.MatrixSymbol, *VARIABLES))
    return [args] if is_one else list(args)


def _expanded(arg: Any, size: int | None) -> Any:
    """The components of a symbol that stands for a whole vector."""
    if isinstance(arg, sympy.MatrixSymbol):
        return list(arg.as_explicit())
    if not isinstance(arg, sympy.IndexedBase | sympy.DeferredVector):
        if size is not None:
            raise KgenError(f"has a size for {arg}, which is one number. List a vector's symbols in args")
        return arg
    if size is None and not getattr(arg, "shape", None):
        raise KgenError(f'has the vector {arg} of no known length. Give it, as in sizes={{"{arg}": 3}}')
    return [arg[index] for index in range(size or arg.shape[0])]


def _text(symbol: Any) -> str:
    return str(symbol.func if isinstance(symbol, AppliedUndef) else symbol)


def _vector_text(symbols: list[Any]) -> str:
    """`y` for y0 and y1, or for y[0] and y[1]. Otherwise the first and the last name, as in `u_w`."""
    texts = list(map(_text, symbols))
    stems = {re.sub(r"[\W\d_]+$", "", text) for text in texts}
    return stems.pop() if len(stems) == 1 else f"{texts[0]}_{texts[-1]}"


def _identifiers(texts: list[str]) -> list[str]:
    r"""A distinct Python name for each text: `\alpha_{m}` is alpha_m, and `lambda` is lambda_."""
    names: list[str] = []
    for text in texts:
        name = unicodedata.normalize("NFKC", text)
        if not name.isidentifier():
            name = re.sub(r"[^0-9A-Za-z]+", "_", name).strip("_")
            name = name if name.isidentifier() else f"x{name}"
        while name in (*names, "out") or keyword.iskeyword(name) or (name != text and name in texts):
            name += "_"
        names.append(name)
    return names
