"""Setting the floating-point mode, as a host program might."""

import platform
from contextlib import contextmanager

import pytest

from kgen.runtime import library

# Bits of x86's MXCSR.
MODES = {"flush_to_zero": 0x8040, "downward": 0x2000, "upward": 0x4000, "toward_zero_and_flush": 0xE040}
DEFAULT, FLAGS = 0x1F80, 0x3F
SOURCE = """
extern "C" unsigned get_mode() { return __builtin_ia32_stmxcsr(); }
extern "C" void set_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
"""


def register():
    if platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("sets x86's mode")
    return library.load(("mode", SOURCE), lambda: SOURCE, "unsigned get_mode(); void set_mode(unsigned);")


@contextmanager
def float_mode(name):
    """It also checks that the mode is left as it was found."""
    control, mode = register(), DEFAULT | MODES[name]
    control.set_mode(mode)
    try:
        yield
        assert control.get_mode() & ~FLAGS == mode
    finally:
        control.set_mode(DEFAULT)
