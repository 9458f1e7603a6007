"""Finding a folder for short-lived files."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from kgen.errors import KgenError
from kgen.runtime import cache

T = TypeVar("T")


def in_some_folder(purpose: str, attempt: Callable[[Path], T]) -> T:
    """Try the temporary folder, which is often small or mounted noexec, and then the cache's."""
    causes = []
    for find in (_temporary_folder, cache.made_directory):
        place = ""
        try:
            folder = find().absolute()
            place = f"In {folder}: "
            return attempt(folder)
        except (OSError, ImportError) as error:
            causes.append(f"  {place}{error}")
    advice = "Set TMPDIR to a folder that has room and is not mounted noexec."
    raise KgenError("\n".join([f"kgen could not {purpose}.", *causes, advice]))


def _temporary_folder() -> Path:
    return Path(tempfile.gettempdir())
