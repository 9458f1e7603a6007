"""Finding the C++ compiler, and one call of it."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from kgen.errors import KgenError

# CXXFLAGS is never read: a library linked with -ffast-math turns on flush-to-zero for the whole process.
FLAGS = (
    *("-std=c++17", "-O2", "-fPIC", "-shared", "-fno-fast-math", "-fno-math-errno", "-ffp-contract=off"),
    *("-fno-exceptions", "-fno-rtti"),
)
_HOW_TO_GET_ONE = (
    "Install g++ or clang++ (`apt install g++`, `xcode-select --install`), name one in CXX, "
    'or get one through pip: `pip install ".[compiler]"` in kgen\'s source folder.'
)


def command() -> list[str]:
    """CXX, or else the system's compiler, or else the one that the `compiler` extra installs."""
    if words := shlex.split(os.environ.get("CXX", "")):
        if not (program := shutil.which(words[0])):
            raise KgenError(
                f"CXX names the C++ compiler {words[0]!r}, which was not found. {_HOW_TO_GET_ONE}"
            )
        return [program, *words[1:]]
    for name in ("c++", "g++", "clang++"):
        if program := shutil.which(name):
            return [program]
    if (zig := find_spec("ziglang")) and zig.origin:
        # `zig c++` would spend half a minute building a C++ library that kernels do not use.
        return [str(Path(zig.origin).with_name("zig")), "cc", "-mcpu=baseline", "-x", "c++"]
    raise KgenError(f"kgen needs a C++ compiler, and found none. {_HOW_TO_GET_ONE}")


def identity() -> tuple[object, ...]:
    """Changes when the compiler is replaced or upgraded. Cheaper than asking for its version."""
    words = command()
    programs = [os.stat(path) for path in map(shutil.which, words) if path]
    return *words, *FLAGS, os.uname().machine, *((file.st_size, file.st_mtime_ns) for file in programs)


def build(source: str, flags: Sequence[str] = ()) -> bytes:
    """The shared library that the C++ compiles to."""
    with tempfile.TemporaryDirectory(prefix="kgen-") as folder:
        source_path, library_path = Path(folder, "kernel.cpp"), Path(folder, "kernel.so")
        source_path.write_text(source, "utf-8")
        words = [*command(), *FLAGS, *flags, str(source_path), "-o", str(library_path), "-lm"]
        status, output = _run(words, folder)
        if status == 0 and library_path.exists():
            return library_path.read_bytes()
    descriptor, kept = tempfile.mkstemp(".cpp", "kgen-")
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(source)
    shown = shlex.join(words).replace(str(source_path), kept).replace(str(library_path), "kernel.so")
    raise KgenError(
        f"The C++ compiler failed with status {status}. The source is kept in {kept}, and the command was:\n"
        f"{shown}\n{output.replace(str(source_path), kept)[:4000]}"
    )


def _run(words: list[str], folder: str) -> tuple[int, str]:
    """In a process group and a folder of its own, so that Ctrl-C leaves no stage running and no file."""
    import signal
    import subprocess  # slow to import, and a warm cache does without

    try:
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"TMPDIR": folder},
            process_group=0,
        )
    except OSError as error:
        raise KgenError(f"The C++ compiler {words[0]} cannot be run: {error}. {_HOW_TO_GET_ONE}") from None
    with process:
        try:
            output, _ = process.communicate()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
    return process.returncode, output.decode(errors="replace")
