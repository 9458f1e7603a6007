"""Compiles and runs C++ for any target: natively where this CPU can, and NEON under qemu."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kgen.runtime.target import runnable_targets
from kgen.targets.records import NEON

STRICT = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
CROSS = "aarch64-linux-gnu-g++"
# For a platform whose C library is not installed.
FREESTANDING = ["-ffreestanding", "-isystem", Path(__file__).parent / "exporting" / "freestanding"]

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, signals, a shell or file modes")


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"{' and '.join(missing)} not installed")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert done.returncode == 0, (done.stdout[-2000:] + done.stderr[:4000]).decode(errors="replace")
    return done.stdout


def compiler_for(target, family="g++"):
    """The command that compiles for `target`, and the one that goes before its programs."""
    require(family)
    if target is NEON and platform.machine() == "x86_64":
        require(CROSS, "qemu-aarch64")
        compiler = [CROSS] if family == "g++" else [family, "--target=aarch64-linux-gnu"]
        return [*compiler, "-static"], ["qemu-aarch64"]
    if target not in runnable_targets():
        pytest.skip(f"this CPU does not run {target}")
    return [family], []
