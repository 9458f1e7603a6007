"""Finding the C++ compiler, and one call of it."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from kgen.errors import KgenError
from kgen.runtime.cache import Entry
from kgen.runtime.scratch import in_some_folder
from kgen.runtime.turns import building, exclusive
from kgen.system import host
from kgen.system.floats import default_float_mode

# CXXFLAGS is never read: a library linked with -ffast-math turns on flush-to-zero for the whole process.
FLAGS = (
    *("-std=c++17", "-O2", "-fno-fast-math", "-fno-math-errno", "-ffp-contract=off"),
    *("-fno-exceptions", "-fno-rtti"),
)
# Where the compiler's stages put their files. Zig would otherwise keep a copy of every kernel.
_SCRATCH_VARIABLES = ("TMPDIR", "TMP", "ZIG_LOCAL_CACHE_DIR")
_FULL_DISK = re.compile("no ?space ?left|disk ?quota", re.IGNORECASE)


def command() -> list[str]:
    """CXX, or else the system's compiler, or else the one that pip installs."""
    if words := host.split_command(os.environ.get("CXX", "")):
        if not (program := shutil.which(words[0])):
            raise _unusable(f"CXX names the C++ compiler {words[0]!r}, which was not found.")
        return [program, *words[1:]]
    for name in host.COMPILERS:
        if program := shutil.which(name):
            return [program]
    if zig := zig_command():
        return zig
    raise _unusable("kgen needs a C++ compiler, and found none.")


def zig_command() -> list[str] | None:
    package = find_spec("ziglang")
    return host.zig_command(Path(package.origin).parent) if package and package.origin else None


def identity() -> tuple[object, ...] | None:
    """Changes when the compiler is replaced or upgraded, and is None if there is none."""
    try:
        words = command()
    except KgenError:
        return None
    programs = [os.stat(path) for path in map(shutil.which, words) if path]  # cheaper than its version
    return *words, *((file.st_size, file.st_mtime_ns) for file in programs)


@default_float_mode()
def cached_build(key: tuple[object, ...], source: Callable[[], str], flags: Sequence[str] = ()) -> bytes:
    """What this compiler built for `key`. With no compiler, as in a slim container, what any has built."""
    entry = Entry((*key, *FLAGS, host.MACHINE), maker=identity())
    with exclusive():
        if (binary := entry.read()) is not None:
            return binary
        text, turn = source(), building(entry.path.name)
    with turn:
        if (binary := entry.read()) is None:  # unless another thread was building it
            entry.write(binary := build(text, flags))
    return binary


def build(source: str, flags: Sequence[str] = ()) -> bytes:
    """The shared library that the C++ compiles to."""
    return in_some_folder("compile", partial(_build_in, source, command(), [*FLAGS, *flags]))


def _build_in(source: str, compiler: list[str], flags: Sequence[str], parent: Path) -> bytes:
    with host.scratch_folder(parent) as folder:
        source_path, library_path = Path(folder, "kernel.cpp"), Path(folder, f"kernel{host.LIBRARY_SUFFIX}")
        source_path.write_text(source, "utf-8")
        for words in host.build_steps(compiler, [*flags, str(source_path)], library_path):
            status, said = _run(words, folder)
            if status:
                break
        if status == 0 and library_path.exists():
            return library_path.read_bytes()
    output = said.decode(errors="replace")
    if _FULL_DISK.search(output):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    descriptor, kept = tempfile.mkstemp(".cpp", "kgen-", parent)
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(source)
    lasting = {str(source_path): kept, str(library_path): library_path.name}
    shown = host.join_command([lasting.get(word, word) for word in words])
    raise KgenError(
        f"The C++ compiler failed with status {status}. The source is kept in {kept}, and the command was:\n"
        f"{shown}\n{output.replace(str(source_path), kept)[:4000]}"
    )


def _run(words: list[str], folder: str) -> tuple[int, bytes]:
    try:
        return host.run(words, folder, dict.fromkeys(_SCRATCH_VARIABLES, folder))
    except OSError as error:
        raise _unusable(f"The C++ compiler {words[0]} cannot be run: {error}.") from None


def _unusable(cause: str) -> KgenError:
    return KgenError(f"{cause} {host.HOW_TO_GET_A_COMPILER}")
