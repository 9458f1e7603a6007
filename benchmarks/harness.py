"""What the benchmarks share: a fair environment, checks of results, and Markdown tables."""

import argparse
import os
import sys

import numpy as np

from kgen.cli.peers import settings as peer_settings
from kgen.cli.timing import race

__all__ = ["SIZES", "Table", "checked", "micro", "options", "prepare", "race"]

SIZES = (256, 65_536, 8_388_608)  # small, in cache, and large

_AVX2 = {
    "KGEN_TARGET": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    # torch.compile's caches ignore the instruction set, and a graph made for AVX-512 then gives rubbish.
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a subset that takes about a minute")
    return parser


def prepare(threads=1, avx2=False, steady_heap=False):
    """Give each library its best settings and the same cores.

    Libraries read them as they load, so the script starts again if they were not in place.
    """
    settings = peer_settings(threads) | {"KGEN_NUM_THREADS": str(threads)}
    if avx2:
        settings |= _AVX2 | {
            "XLA_FLAGS": settings["XLA_FLAGS"].replace("prefer_vector_width=512", "max_isa=AVX2")
        }
    if steady_heap:  # or glibc returns freed tensors to the system, and page faults hit a contender at random
        settings |= {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    if not settings.items() <= os.environ.items():
        sys.stdout.flush()
        os.execve(sys.executable, sys.orig_argv, os.environ | settings)


def checked(title, call, want, tolerance):
    """`call`, once its result is seen to be right."""
    if found := mismatch(title, call, want, tolerance):
        sys.exit(found)
    return call


def mismatch(title, call, want, tolerance):
    """What is wrong with the result of `call`, if it is not `want` within `tolerance * max(1, abs(want))`.

    An allocator hands back the buffer of the last result, where a lane that is skipped would look right.
    So that buffer is poisoned first.
    """
    for stale in _results(call()):
        if isinstance(stale, np.ndarray):
            stale.fill(np.nan)
    del stale
    for got, wanted in zip(_results(call()), _results(want), strict=True):
        got, wanted = _doubles(got), _doubles(wanted)
        close = np.isclose(got, wanted, rtol=tolerance / 2, atol=tolerance / 2, equal_nan=True)
        if got.shape != wanted.shape or not close.all():
            return f"{title} is wrong: {got[~close][:3]} in place of {wanted[~close][:3]}"
    return None


def _results(returned):
    return returned if isinstance(returned, tuple) else (returned,)


def _doubles(array):
    return np.asarray(array.detach().double() if hasattr(array, "detach") else array, np.float64)


def micro(seconds):
    """In microseconds, to three digits or a whole number."""
    us = seconds * 1e6
    return f"{us:,.{(us < 100) + (us < 10)}f}"


class Table:
    """A Markdown table that is printed as it is measured."""

    def __init__(self, title, *columns):
        print(f"\n### {title}\n")
        self.row(*columns)
        print("|---" + "|--:" * (len(columns) - 1) + "|")

    def row(self, *cells):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
