"""How many threads NumPy calls may use."""

import math
import operator
import os
from contextlib import suppress
from pathlib import Path

import _cffi_backend
import threadpoolctl

_MOST = 1024
# The pool reads this on each large call. Zero stands for a default that is not settled yet.
count = _cffi_backend.FFI().new("int*")


def set_num_threads(n: int) -> None:
    """Let NumPy calls use up to `n` threads. PyTorch and JAX calls use those frameworks' threads."""
    if not 1 <= operator.index(n) <= _MOST:
        raise ValueError(f"The number of threads must be from 1 to {_MOST}, not {n}.")
    count[0] = operator.index(n)


def get_num_threads() -> int:
    """The most threads that a NumPy call uses: KGEN_NUM_THREADS at first, or else the cores at hand."""
    if not count[0]:
        text = os.environ.get("KGEN_NUM_THREADS", "").strip() or str(min(usable_cores(), _MOST))
        if not (text.isdecimal() and 1 <= int(text) <= _MOST):
            raise ValueError(f"KGEN_NUM_THREADS must be a whole number from 1 to {_MOST}, not {text!r}.")
        set_num_threads(int(text))
    return int(count[0])


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # versions 2 and 1
        with suppress(OSError, ValueError):  # no such file, or the word "max"
            quota, period = map(int, " ".join((cgroups / name).read_text() for name in names).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "kgen"
    # threadpoolctl looks for a loaded library. cffi's is there before kgen has built any of its own.
    filename_prefixes = ("_cffi_backend",)
    get_num_threads = staticmethod(get_num_threads)
    set_num_threads = staticmethod(set_num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)
