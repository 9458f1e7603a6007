"""What goes into an export, and under which names."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

import kgen
from kgen.api.activation import Activation
from kgen.codegen.library import Part, library_files
from kgen.codegen.names import identifier, is_in_c_library, spell
from kgen.errors import KgenError
from kgen.exporting.activations import activation_part
from kgen.exporting.files import write
from kgen.exporting.functions import Options
from kgen.exporting.layers import layer_part
from kgen.ir.dtypes import DTYPES, FLOAT32
from kgen.ir.target import Target
from kgen.runtime.notice import PATIENCE, compiling
from kgen.system.floats import default_float_mode
from kgen.targets.records import EXPORT_TARGETS, PORTABLE, SCALAR, SCALAR_UNFUSED, TARGETS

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
    """Write `<name>.h`, `<name>.cpp` and `<name>_simd.h` for a list or dict of activations, layers or models.

    `targets`, `dtypes` and `grad=False` trim the output, but `portable` stays as the fallback, unless
    `scalar` is named, which is for microcontrollers.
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
    chosen = _targets(targets)
    usual_types = [FLOAT32.name] if SCALAR in chosen else list(DTYPES)
    type_names = usual_types if dtypes is None else [np.dtype(dtype).name for dtype in _listed(dtypes)]
    options = Options(
        library,
        chosen,
        _chosen("dtypes", type_names, DTYPES),
        grad,
        frozenset(map(str, _listed(uniform))),
    )
    layers = {label: _baked(item, label) for label, item in named.items() if _is_layer(item)}
    operands = {name for item in named.values() if isinstance(item, Activation) for name in item.operands}
    operands |= {name for f, held in layers.values() for name in f.operands if name not in held}
    if unknown := sorted(options.uniform - operands):
        raise KgenError(
            f"uniform names {', '.join(unknown)}, but the operands are {', '.join(sorted(operands))}."
        )

    parts = {}
    with compiling(f"the export {library}"):
        for label, item in tqdm(
            named.items(), "export", unit="item", delay=PATIENCE + 1, disable=None, leave=False
        ):
            if isinstance(item, Activation):
                parts[label] = activation_part(item, label, options)
            elif label in layers:
                parts[label] = layer_part(*layers[label], label, options)
            elif SCALAR in chosen:
                raise KgenError(
                    f"{label} is a stream model, which has no scalar code. Export it with portable."
                )
            else:
                parts[label] = item.export_part(library, identifier(label), options.targets)
    _refuse_shared_symbols(library, parts)
    return library_files(library, list(parts.values()), options.targets, kgen.__version__)


def is_exportable(item: object) -> bool:
    return isinstance(item, Activation) or _is_layer(item) or hasattr(type(item), "export_part")


def _is_layer(item: object) -> bool:
    """No module can exist before `kgen.torch` is imported, so asking does not import PyTorch."""
    return "kgen.torch" in sys.modules and isinstance(item, kgen.torch.Module)


def _baked(module: Any, label: str) -> tuple[Activation, dict[str, tuple[float, ...]]]:
    from kgen.torch.baking import baked

    return module.activation, baked(module, label)


def _targets(wanted: Iterable[str] | None) -> tuple[Target, ...]:
    """The best first. The last is the fallback, which runs anywhere."""
    if wanted is None:
        return tuple(TARGETS.values())
    names = [*map(str, _listed(wanted))]
    if SCALAR.name not in names:
        return _chosen("targets", [*names, PORTABLE.name], EXPORT_TARGETS)
    if PORTABLE.name in names:
        raise KgenError("scalar takes the place of portable as the fallback, so name only one of them.")
    return *_chosen("targets", names, EXPORT_TARGETS), SCALAR_UNFUSED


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
        pairs = [
            (getattr(item.activation if _is_layer(item) else item, "name", ""), item)
            for item in _listed(items)
        ]
    if not pairs:
        raise KgenError("There is nothing to export.")
    written: dict[str, str] = {}
    for label, item in pairs:
        if not is_exportable(item):
            raise TypeError(
                f"Only activations, kgen.torch.Modules and stream models can be exported, not {item!r:.60}. "
                "Pass a function or an expression through kgen.activation first, "
                "and a PyTorch model through kgen.torch.convert."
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
        for symbol in [*re.findall(rf"\b{library}_(\w+?)(?:_f32|_f64)?(?:\(| =)", code), label]:
            if owners.setdefault(symbol, label) != label:
                raise KgenError(
                    f"The items {owners[symbol]} and {label} would both define {library}_{symbol}. "
                    "Pass a dict to rename one."
                )


def _listed(things: Any) -> list[Any]:
    """One thing stands for a list of it."""
    return list(things) if isinstance(things, Iterable) and not isinstance(things, str) else [things]


def _chosen(what: str, names: Collection[str], known: Mapping[str, T]) -> tuple[T, ...]:
    """In the order of `known`, so that the output does not depend on the order given."""
    if not (names and set(names) <= set(known)):
        unknown = ", ".join(sorted(set(names) - set(known))) or "none"
        raise KgenError(f"The {what} must be some of {', '.join(known)}, not {unknown}.")
    return tuple(thing for name, thing in known.items() if name in names)
