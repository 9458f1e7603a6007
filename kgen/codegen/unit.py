"""A whole C++ file: the headers of some targets, each with its share of the code."""

from collections.abc import Mapping

from kgen.codegen.templating import render
from kgen.ir.target import Target


def unit(
    bodies: Mapping[Target, str],
    footer: str = "",
    namespace: str = "",
    inlined: Mapping[Target, str] | None = None,
    tables: str = "",
) -> str:
    """Each body goes into an internal namespace named after its target, and `footer` at global scope.

    An export wraps those in its own `namespace`, after the `tables` that they share. With `inlined`, the
    file is a header, and that is the text of the functions that each target offers.
    """
    return render(
        "unit.cpp.j2", bodies=bodies, footer=footer, namespace=namespace, inlined=inlined, tables=tables
    )
