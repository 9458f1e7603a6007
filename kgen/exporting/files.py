"""Writes generated files whole or not at all, and never over a file that someone else made."""

import uuid
from collections.abc import Mapping
from pathlib import Path

from kgen.codegen.library import MARK
from kgen.errors import KgenError


def out_of_date(files: Mapping[str, str | None], folder: Path) -> list[Path]:
    """The paths that `write` would change. A text of None asks for a generated file to be gone."""
    paths = []
    for name, text in files.items():
        found = _read(folder / name)
        if found != text and (text is not None or _is_generated(found)):
            paths.append(folder / name)
    return paths


def write(files: Mapping[str, str | None], folder: Path) -> None:
    """Files that are up to date are left alone, so that builds do not repeat."""
    changes = {path: files[path.name] for path in out_of_date(files, folder)}
    for path in changes:
        if path.exists() and not _is_generated(_read(path)):
            raise KgenError(
                f"{path} exists and kgen did not generate it, so nothing was written. "
                "Move it, or export under another name or to another folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    drafts: dict[Path, Path] = {}
    try:
        for path, text in changes.items():
            if text is not None:
                drafts[path] = path.resolve().with_name(f".{path.name}.{uuid.uuid4().hex}")
                drafts[path].write_bytes(text.encode())
        for path in changes:
            if path in drafts:
                drafts[path].replace(path.resolve())
            else:
                path.unlink()
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _read(path: Path) -> str | None:
    """A checkout on Windows may have changed the line ends, or an editor added a byte order mark."""
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else None


def _is_generated(text: str | None) -> bool:
    return text is not None and text.startswith(MARK)
