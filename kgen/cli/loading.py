"""Finds what the command line names: a file, one name in it, or a function of the catalog."""

import difflib
import runpy
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import FunctionType
from typing import Any

import kgen
from kgen.api.activation import Activation
from kgen.errors import KgenError
from kgen.exporting.items import is_exportable
from kgen.frontend import is_symbolic


def split(source: str) -> tuple[Path | None, str]:
    """The file, or None for the catalog, and the name in it, or nothing for all."""
    file, _, name = source.rpartition(":")
    if source == "catalog" or source in _exportable(vars(kgen.activations)):
        return None, source.removeprefix("catalog")
    names_an_item = file and Path(name).name == name and not Path(source).exists()  # unlike a drive's colon
    return (Path(file), name) if names_an_item else (Path(source), "")


def load(sources: Sequence[str], size: float = 1.0) -> dict[str, Any]:
    """Activations and stream models, by the names that they have in their files."""
    items: dict[str, Any] = {}
    for source in sources:
        for name, item in _load_one(source, size).items():
            if items.setdefault(name, item) != item:
                raise KgenError(f"Two different items are called {name}. The second is in {source}.")
    return items


def load_activations(sources: Sequence[str]) -> dict[str, Activation]:
    found = {name: item for name, item in load(sources).items() if isinstance(item, Activation)}
    if not found:
        raise KgenError(f"{', '.join(sources)} holds no activation. A stream model is for export and play.")
    return found


def load_model(source: str, size: float) -> "kgen.stream.Model":
    found = {name: item for name, item in load([source], size).items() if isinstance(item, kgen.stream.Model)}
    if len(found) != 1:
        raise KgenError(f"{source} should hold one stream model, and holds: {', '.join(found) or 'none'}.")
    return found.popitem()[1]


def _load_one(source: str, size: float) -> dict[str, Any]:
    path, name = split(source)
    if path and not path.is_file():
        catalog = _exportable(vars(kgen.activations))
        raise KgenError(f"{path} is neither a file nor in the catalog. {_suggestion(str(path), catalog)}")
    if path and path.suffix.lower() not in (".py", ""):
        model = kgen.stream.load(path, size=size)
        return {name or model.name: model}
    if not path:
        return _pick(vars(kgen.activations), name, source)
    with _as_a_script(path):  # a plain function is traced here too, and may import as it runs
        return _pick(_run(path), name, path)


def _pick(namespace: dict[str, Any], name: str, path: Path | str) -> dict[str, Any]:
    found = _exportable(namespace)
    if not name and not found:
        raise KgenError(f"{path} defines no activation. Put @kgen.activation above a function.")
    if not name:
        return found
    item = namespace.get(name)
    if not (is_exportable(item) or isinstance(item, FunctionType) or is_symbolic(item)):
        raise KgenError(f"{path} has no activation called {name}. {_suggestion(name, found)}")
    return {name: item if is_exportable(item) else kgen.activation(item, name=name)}


def _exportable(namespace: dict[str, Any]) -> dict[str, Any]:
    public = namespace.get("__all__") or [name for name in namespace if not name.startswith("_")]
    return {name: namespace[name] for name in public if is_exportable(namespace.get(name))}


def _suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), 1)
    return f"Did you mean {close[0]}?" if close else f"The names are: {', '.join(known) or 'none'}."


@contextmanager
def _as_a_script(path: Path) -> Iterator[None]:
    """The surroundings that Python would give it. What it prints stays out of the command's output."""
    folder, saved, before = path.resolve().parent, (sys.path, sys.argv), set(sys.modules)
    sys.path, sys.argv = [str(folder), *sys.path], [str(path)]
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        # The next file may be in another folder, with other neighbours of the same names.
        imported = set(sys.modules) - before
        neighbours = {name for name in imported if "." not in name and _is_in(folder, sys.modules[name])}
        for name in imported:
            if name.partition(".")[0] in neighbours:
                del sys.modules[name]
        sys.path, sys.argv = saved


def _is_in(folder: Path, module: object) -> bool:
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
    return any(Path(place).parent == folder for place in places)


def _run(path: Path) -> dict[str, Any]:
    """Not as `__main__`, and with errors of one line."""
    try:
        return runpy.run_path(str(path))
    except KgenError:
        raise
    except SyntaxError as error:
        raise KgenError(f"{error.filename or path}:{error.lineno}: SyntaxError: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}:{frames[-1].lineno}" if frames else path
        raise KgenError(f"{place}: {type(error).__name__}: {error}") from None
