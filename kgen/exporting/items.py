"""What goes into an export, and under which names."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from kgen.api.activation import Activation
from kgen.codegen.library import Part, library_files
from kgen.codegen.names import identifier, is_in_c_library, spell
from kgen.errors import KgenError
from kgen.exporting.activations import Options, activation_part
from kgen.exporting.files import write
from kgen.ir.dtypes import DTYPES
from kgen.system.floats import default_float_mode
from kgen.targets.records import PORTABLE, TARGETS

T = TypeVar("T")


def export(
    items: Any,
    folder: str | os.PathLike[str],
    name: str = "acts",
    *,
    targets: Iterable[str] | None = None,
    dtypes: Iterable[Any] | None = None,
    grad: bool = True,
    uniform: Iterable[Any] = (),
) -> list[Path]:
    """Write `<name>.h`, `<name>.cpp` and `<name>_simd.h` for activations and models, in a list or a dict.

    `targets`, `dtypes` and `grad=False` trim the output, but `portable` always stays as the fallback.
    The operands that `uniform` names are passed by value. Returns the paths of the files.
    """
    files = generate(items, name, targets=targets, dtypes=dtypes, grad=grad, uniform=uniform)
    write(files, Path(folder))
    return [Path(folder, file) for file, text in files.items() if text is not None]


@default_float_mode()
def generate(
    items: Any,
    name: str,
    *,
    targets: Iterable[str] | None,
    dtypes: Iterable[Any] | None,
    grad: bool,
    uniform: Iterable[Any],
) -> dict[str, str | None]:
    """The text of the files that `export` writes."""
    library, named = _library_name(name), _named(items)
    target_names = None if targets is None else [*map(str, _listed(targets)), PORTABLE.name]
    type_names = None if dtypes is None else [np.dtype(dtype).name for dtype in _listed(dtypes)]
    options = Options(
        library,
        _chosen("targets", target_names, TARGETS),
        _chosen("dtypes", type_names, DTYPES),
        grad,
        frozenset(map(str, _listed(uniform))),
    )
    operands = {name for item in named.values() if isinstance(item, Activation) for name in item.operands}
    if unknown := sorted(options.uniform - operands):
        raise KgenError(
            f"uniform names {', '.join(unknown)}, but the operands are {', '.join(sorted(operands))}."
        )

    parts = {}
    for label, item in tqdm(named.items(), "export", unit="item", delay=1, disable=None, leave=False):
        if isinstance(item, Activation):
            parts[label] = activation_part(item, label, options)
        else:
            parts[label] = item.export_part(library, identifier(label), options.targets)
    _refuse_shared_symbols(library, parts)
    return library_files(library, list(parts.values()), options.targets)


def is_exportable(item: object) -> bool:
    return isinstance(item, Activation) or hasattr(type(item), "export_part")


def _library_name(name: str) -> str:
    library = spell(name)
    if identifier(name) != library or is_in_c_library(library):
        raise KgenError(
            f"{name!r} cannot name an export, because C or C++ already uses it. Choose another name."
        )
    return library


def _named(items: Any) -> dict[str, Any]:
    if isinstance(items, Mapping):
        pairs = list(items.items())
    else:
        pairs = [(getattr(item, "name", ""), item) for item in _listed(items)]
    if not pairs:
        raise KgenError("There is nothing to export.")
    written: dict[str, str] = {}
    for label, item in pairs:
        if not is_exportable(item):
            raise TypeError(
                f"Only activations and stream models can be exported, not {item!r:.60}. "
                "Pass a function or an expression through kgen.activation first."
            )
        if (name := spell(str(label))) in written:
            raise KgenError(
                f"Two items, {written[name]!r} and {label!r}, would both be called {name}. "
                "Pass a dict to give each a name of its own."
            )
        written[name] = label
    return {name: item for name, (_, item) in zip(written, pairs, strict=True)}


def _refuse_shared_symbols(library: str, parts: Mapping[str, Part]) -> None:
    """Such as an item called f_grad beside one called f."""
    owners: dict[str, str] = {}
    for label, part in parts.items():
        code = re.sub("//.*", "", part.c_declarations)
        for symbol in [*re.findall(rf"\b{library}_(\w+?)(?:_f32|_f64)?\(", code), label]:
            if owners.setdefault(symbol, label) != label:
                raise KgenError(
                    f"The items {owners[symbol]} and {label} would both define {library}_{symbol}. "
                    "Pass a dict to rename one."
                )


def _listed(things: Any) -> list[Any]:
    """One thing stands for a list of it."""
    return list(things) if isinstance(things, Iterable) and not isinstance(things, str) else [things]


def _chosen(what: str, names: Collection[str] | None, known: Mapping[str, T]) -> tuple[T, ...]:
    """In the order of `known`, so that the output does not depend on the order given."""
    if names is not None and not (names and set(names) <= set(known)):
        unknown = ", ".join(sorted(set(names) - set(known))) or "none"
        raise KgenError(f"The {what} must be some of {', '.join(known)}, not {unknown}.")
    return tuple(thing for name, thing in known.items() if names is None or name in names)
