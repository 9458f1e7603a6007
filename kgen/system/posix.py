"""Linux and macOS."""

import ctypes
import os
import shlex
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

MACHINE = f"{sys.platform} {os.uname().machine}"
C_LIBRARY = ctypes.CDLL(None)
COMPILERS: tuple[str, ...] = ("c++", "g++", "clang++")  # tried before Zig's
HOW_TO_GET_A_COMPILER = (
    "Install g++ or clang++ (`apt install g++`, `xcode-select --install`), name one in CXX, "
    'or get one through pip: `pip install ".[compiler]"` in kgen\'s source folder.'
)
LIBRARY_SUFFIX = ".so"
EXTENSION_FLAGS = ["-pthread", *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else [])]
# C's FE_DFL_ENV
DEFAULT_FLOAT_MODE: object = C_LIBRARY["_FE_DFL_ENV"] if sys.platform == "darwin" else ctypes.c_void_p(-1)

# Reads a process group, and waits for the end of its input, which comes however Python dies.
_JANITOR = """
trap '' HUP INT TERM
read group && { read _; kill -s KILL -- "-$group"; }
command -p rm -rf -- "$1"
"""

register_at_fork = os.register_at_fork
split_command = shlex.split
join_command = shlex.join


def zig_command(package: Path) -> list[str]:
    """`zig c++` would spend half a minute building a C++ library that kernels do not use."""
    return [str(package / "zig"), "cc", "-mcpu=baseline", "-x", "c++"]


def build_steps(compiler: Sequence[str], arguments: Sequence[str], library: Path) -> list[list[str]]:
    """The commands that make a shared library of the source in `arguments`, with its C functions exported."""
    return [[*compiler, *arguments, "-fPIC", "-shared", "-o", str(library), "-lm"]]


def get_float_mode() -> object:
    mode = ctypes.create_string_buffer(256)  # room for any fenv_t
    C_LIBRARY.fegetenv(mode)
    return mode


def set_float_mode(mode: object) -> None:
    C_LIBRARY.fesetenv(mode)


def dependency(library: str, name: str) -> ctypes.CDLL:
    """Where to look up the symbols of the library `name`, which the one at the path `library` has loaded."""
    return ctypes.CDLL(library)


def could_be_foreign(status: os.stat_result) -> bool:
    """Whether another user may have written the file."""
    return status.st_uid not in (os.geteuid(), 0) or bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def checksum_key() -> bytes:
    """None is needed, since a file's owner and mode say who wrote it."""
    return b""


def scratch_folder(parent: Path) -> AbstractContextManager[str]:
    return tempfile.TemporaryDirectory(prefix="kgen-", dir=parent, ignore_cleanup_errors=True)


@contextmanager
def scratch_library(parent: Path) -> Iterator[Path]:
    """A path to load a library from. It has no folder, which NFS would keep for as long as that is loaded."""
    with tempfile.NamedTemporaryFile(prefix="kgen-", suffix=LIBRARY_SUFFIX, dir=parent) as file:
        yield Path(file.name)


def run(words: Sequence[str], folder: str, variables: Mapping[str, str]) -> tuple[int, bytes]:
    """A program's status and output. If Python is interrupted or killed, its stages end and `folder` goes."""
    from subprocess import DEVNULL, PIPE, STDOUT, Popen  # slow to import, and a warm cache does without

    watching = ["/bin/sh", "-c", _JANITOR, "kgen", folder]
    with Popen(watching, bufsize=0, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0) as janitor:
        assert janitor.stdin
        environment = {**os.environ, **variables}
        with Popen(words, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=environment, process_group=0) as job:
            with janitor.stdin:
                janitor.stdin.write(b"%d\n" % job.pid)
                output, _ = job.communicate()
                janitor.kill()
            return job.returncode, output
