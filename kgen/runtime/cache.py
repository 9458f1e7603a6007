"""Bytes kept on disk under a key.

Entries appear by an atomic rename and carry a checksum, so processes need no locks and a damaged file is just
a miss. A cache that cannot be read or written makes kgen slower, and nothing else.
"""

import os
import re
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path

from kgen.codegen.folder import TEMPLATES
from kgen.runtime.turns import exclusive
from kgen.system import host
from kgen.system.floats import default_float_mode

PACKAGE = Path(__file__).parents[1]
_DEFAULT_MEGABYTES = 256
_DIGEST_SIZE = 16
_MAKER_DIGITS = 8  # of the 32 in an entry's name
_OWN_NAME = re.compile(r"[0-9a-f]{32}(\.\w+\.partial)?\.kgen")


def directory() -> Path:
    if chosen := os.environ.get("KGEN_CACHE_DIR"):
        return Path(chosen).expanduser()
    import platformdirs  # slow to import, and often not needed

    return platformdirs.user_cache_path("kgen")


def made_directory() -> Path:
    folder = directory()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def limit() -> int:
    """The bytes beyond which the least recently used entries go."""
    text = os.environ.get("KGEN_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not re.fullmatch(r"\d+(\.\d*)?", text):
        raise ValueError(f"KGEN_CACHE_MB must be a number of megabytes, not {text!r}.")
    return int(float(text) * 2**20)


def usage() -> tuple[int, int]:
    """The number of entries, and their size in bytes."""
    entries = _entries()
    return len(entries), sum(status.st_size for _, status in entries)


def clear() -> int:
    """Remove kgen's own files and no others. Gives their number."""
    entries = _entries()
    for path, _ in entries:
        path.unlink(missing_ok=True)
    return len(entries)


class Entry:
    """The place of the bytes for the `repr` of `key` and of `maker`. A `maker` of None reads those of any."""

    def __init__(self, key: tuple[object, ...], maker: object = ()) -> None:
        stem = _hexadecimal(key)[:-_MAKER_DIGITS]
        self.path = directory() / f"{stem}{_hexadecimal(maker)[:_MAKER_DIGITS]}.kgen"
        self._pattern = f"{stem}{'?' * _MAKER_DIGITS}.kgen" if maker is None else None

    def read(self) -> bytes | None:
        choices = self.path.parent.glob(self._pattern) if self._pattern else [self.path]
        return next((content for content in map(_read, choices) if content is not None), None)

    def write(self, content: bytes) -> None:
        with suppress(OSError):
            _evict(room_for=len(content) + _DIGEST_SIZE)
            _write(self.path, content)


@default_float_mode()  # what is made here outlives this process and its settings
def cached(key: tuple[object, ...], make: Callable[[], bytes]) -> bytes:
    """The bytes stored under `key`. If there are none, those that `make` gives."""
    entry = Entry(key)
    with exclusive():
        if (content := entry.read()) is None:
            entry.write(content := make())
    return content


@cache
def fingerprint(*folders: Path) -> str:
    """A digest of some of kgen's own folders, so that an upgrade or an edit changes the keys."""
    digest = blake2b(digest_size=_DIGEST_SIZE)
    for folder in folders:
        for parent, children, names in os.walk(folder):
            children[:] = sorted(set(children) - {"__pycache__"})
            for name in sorted(names):
                with open(os.path.join(parent, name), "rb") as source:
                    digest.update(source.read())
    return digest.hexdigest()


def passes_fingerprint() -> str:
    """Covers everything that decides a kernel's graph."""
    folders = ["ir", "targets", "numerics", "functions", "symbolic", "plan", "wide"]
    folders += ["certify", "search", "passes"]
    return fingerprint(*(PACKAGE / name for name in folders))


def emitter_fingerprint() -> str:
    """Covers everything that decides the C++ of a graph."""
    return fingerprint(PACKAGE / "codegen", PACKAGE / "stream", TEMPLATES)


def _hexadecimal(key: object) -> str:
    return blake2b(repr(key).encode(), digest_size=_DIGEST_SIZE).hexdigest()


def _checksum(path: Path, content: bytes) -> bytes:
    """With the name, so that one entry cannot pass for another."""
    return blake2b(path.name.encode() + content, digest_size=_DIGEST_SIZE, key=host.checksum_key()).digest()


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            status, stored = os.fstat(file.fileno()), file.read()
    except OSError:
        return None
    # Entries are code that gets run, so nobody else may have been able to write them.
    if host.could_be_foreign(status):
        return None
    checksum, content = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
    if checksum != _checksum(path, content):
        return None
    with suppress(OSError):
        os.utime(path)  # marks it as recently used
    return content


def _write(path: Path, content: bytes) -> None:
    descriptor, partial = tempfile.mkstemp(".partial.kgen", f"{path.stem}.", made_directory())
    try:
        with open(descriptor, "wb") as file:
            file.write(_checksum(path, content) + content)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _entries() -> list[tuple[Path, os.stat_result]]:
    entries = []
    for path in directory().glob("*.kgen"):
        with suppress(FileNotFoundError):  # another process may be evicting too
            if _OWN_NAME.fullmatch(path.name) and stat.S_ISREG((status := path.lstat()).st_mode):
                entries.append((path, status))
    return entries


def _evict(room_for: int) -> None:
    room = limit() - room_for
    for path, status in sorted(_entries(), key=lambda entry: -entry[1].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)
