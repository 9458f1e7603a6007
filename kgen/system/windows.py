"""Windows. What each name is for is said in posix.py."""

import ctypes
import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

assert sys.platform == "win32"

MACHINE = sysconfig.get_platform()
C_LIBRARY = ctypes.CDLL("ucrtbase")
COMPILERS: tuple[str, ...] = ()  # one that happens to be on the PATH is often for another ABI
HOW_TO_GET_A_COMPILER = "Run `pip install ziglang`, or name MinGW's g++ or clang++ in CXX."
LIBRARY_SUFFIX = ".dll"
_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
# Python's headers leave these two to its own build system.
EXTENSION_FLAGS = ["-DMS_WIN64", *["-DPy_GIL_DISABLED=1"] * _FREE_THREADED]
_PYTHON = "python{}{}{}.lib".format(*sys.version_info[:2], "t" * _FREE_THREADED)

# In the terms of _controlfp: _MCW_EM, and the fields _MCW_EM | _MCW_RC | _MCW_DN.
DEFAULT_FLOAT_MODE: object = 0x8001F
_FLOAT_FIELDS = 0x8001F | 0x300 | 0x3000000

_MINGW_FLAGS = ("-shared", "-static", "-Wl,--export-all-symbols")
# Zig's libraries link straight to the system's own, with no start-up code: so nothing may need any.
_CLANG_FLAGS = ("-c", "-D_UCRT", "-fno-threadsafe-statics", "-Werror=global-constructors")
_LINKER_FLAGS = (
    *("-lldmingw", "-dll", "-noentry", "-export-all-symbols", "-runtime-pseudo-reloc:no"),
    "-alternatename:___chkstk_ms=__chkstk",  # MinGW's name for the probe of a large stack frame
)

_KERNEL, _Handle = ctypes.WinDLL("kernel32"), ctypes.c_void_p
_KERNEL.CreateJobObjectW.restype = _KERNEL.OpenProcess.restype = _Handle

_KEY_SIZE = 32
_SCRATCH = ".scratch"


def register_at_fork(**hooks: Callable[[], object]) -> None:
    """Nothing forks."""


def split_command(command: str) -> list[str]:
    """Backslashes are no escapes, and a program's path needs no quotes if it stands alone."""
    if os.path.isfile(command):
        return [command]
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.escape, words.commenters, words.quotes = True, "", "", '"'
    return list(words)


def join_command(words: Sequence[str]) -> str:
    from subprocess import list2cmdline

    return list2cmdline(words)


def zig_command(package: Path) -> list[str]:
    """The Clang inside it. `zig cc` would first build MinGW's C runtime, which kernels do not use."""
    headers = [package / "lib" / name for name in ("include", "libc/include/any-windows-any")]
    return [str(package / "zig.exe"), "clang", "-nostdinc", *[f"-isystem{folder}" for folder in headers]]


def build_steps(compiler: Sequence[str], arguments: Sequence[str], library: Path) -> list[list[str]]:
    """Zig's Clang needs a second step to link. Any other compiler is taken for one of MinGW's."""
    python = str(Path(sys.base_prefix, "libs", _PYTHON))
    if compiler[1:2] != ["clang"]:
        return [[*compiler, *arguments, *_MINGW_FLAGS, "-o", str(library), python]]
    compiled = str(library.with_suffix(".obj"))
    imports = [python, *map(_path_of_loaded, ("ucrtbase", "ntdll", "kernel32"))]
    return [
        [*compiler, *arguments, *_CLANG_FLAGS, "-o", compiled],
        [compiler[0], "lld-link", *_LINKER_FLAGS, f"-out:{library}", compiled, *imports],
    ]


def _path_of_loaded(name: str) -> str:
    path = ctypes.create_unicode_buffer(1 << 15)
    _KERNEL.GetModuleFileNameW(_Handle(ctypes.CDLL(name)._handle), path, len(path))
    return path.value


def get_float_mode() -> object:
    return C_LIBRARY._controlfp(0, 0)


def set_float_mode(mode: object) -> None:
    C_LIBRARY._controlfp(mode, _FLOAT_FIELDS)


def dependency(library: str, name: str) -> ctypes.CDLL:
    return ctypes.CDLL(f"{name}.dll")


def could_be_foreign(status: os.stat_result) -> bool:
    """`stat` knows no owners here. The checksum's key keeps other users out."""
    return False


@cache
def checksum_key() -> bytes:
    """A secret in the user's profile. Where it cannot be kept, the cache serves only this process."""
    import platformdirs

    path, key = platformdirs.user_data_path("kgen") / "cache.key", os.urandom(_KEY_SIZE)
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with scratch_folder(path.parent) as folder:
                Path(folder, path.name).write_bytes(key)
                Path(folder, path.name).rename(path)  # fails if another process came first
    with suppress(OSError):
        if len(kept := path.read_bytes()) == _KEY_SIZE:
            return kept
        path.unlink()
    return key


@contextmanager
def scratch_folder(parent: Path) -> Iterator[str]:
    """A loaded library cannot be deleted, so a later process does it. An open file marks a folder in use."""
    _remove_leftovers(parent)
    descriptor, marker = tempfile.mkstemp(prefix="kgen-", dir=parent)
    folder = Path(marker + _SCRATCH)
    try:
        folder.mkdir()
        yield str(folder)
    finally:
        os.close(descriptor)
        _remove(folder)


@contextmanager
def scratch_library(parent: Path) -> Iterator[Path]:
    with scratch_folder(parent) as folder:
        yield Path(folder, f"kernel{LIBRARY_SUFFIX}")


@cache
def _remove_leftovers(parent: Path) -> None:
    for folder in parent.glob(f"kgen-*{_SCRATCH}"):
        _remove(folder)


def _remove(folder: Path) -> None:
    with suppress(OSError):
        folder.with_suffix("").unlink(missing_ok=True)  # fails while the marker is open
        shutil.rmtree(folder)


def run(words: Sequence[str], folder: str, variables: Mapping[str, str]) -> tuple[int, bytes]:
    from subprocess import CREATE_NO_WINDOW, DEVNULL, STDOUT, Popen, TimeoutExpired

    output, environment = Path(folder, "output.txt"), {**os.environ, **variables}
    with output.open("wb") as file, _job() as enrol:
        process = Popen(
            words, stdin=DEVNULL, stdout=file, stderr=STDOUT, env=environment, creationflags=CREATE_NO_WINDOW
        )
        enrol(process.pid)
        while process.returncode is None:
            with suppress(TimeoutExpired):
                process.wait(0.1)  # Ctrl-C does not end a wait
    return process.returncode, output.read_bytes()


@contextmanager
def _job() -> Iterator[Callable[[int], None]]:
    """Enrols processes, which end with their children when the block does, or when Python does."""
    job = _Handle(_KERNEL.CreateJobObjectW(None, None))
    extended_limit_information, kill_on_job_close, set_quota_and_terminate = 9, 0x2000, 0x101
    limits = (ctypes.c_uint32 * 36)(0, 0, 0, 0, kill_on_job_close)
    _KERNEL.SetInformationJobObject(job, extended_limit_information, limits, ctypes.sizeof(limits))

    def enrol(pid: int) -> None:
        process = _Handle(_KERNEL.OpenProcess(set_quota_and_terminate, False, pid))
        _KERNEL.AssignProcessToJobObject(job, process)
        _KERNEL.CloseHandle(process)

    try:
        yield enrol
    finally:
        _KERNEL.CloseHandle(job)
