"""Runs a kernel's generated loop in a program of its own, which works under an emulator too."""

import io
from pathlib import Path

import numpy as np
from toolchains import STRICT, compiler_for, run

from kgen.codegen.heading import Heading
from kgen.codegen.jit import jit_source

DRIVER = (Path(__file__).parent / "codegen" / "driver.cpp").read_text()


def build(kernel, ports, folder, family="g++", flags=("-O2",)):
    """A function that runs cases. Each is a list of 1-D arrays, one for each port, which it updates."""
    compiler, emulator = compiler_for(kernel.target, family)
    (folder / "loop.cpp").write_text(jit_source(kernel, ports, Heading("tested")) + DRIVER)
    # Linking with -Ofast would also turn on flush-to-zero, which the evaluator does not model.
    run(*[word for word in compiler if word != "-static"], *STRICT, *flags, "-c", "loop.cpp", cwd=folder)
    run(*compiler, "loop.o", "-o", "loop", cwd=folder)

    def run_cases(*cases):
        output = io.BytesIO(run(*emulator, folder / "loop", input=b"".join(map(_encode, cases))))
        for block in [block for case in cases for block in _blocks(case).values()]:
            assert output.readinto(block.view(np.uint8)) == block.nbytes

    return run_cases


def _block(array):
    return array if array.base is None else array.base


def _blocks(case):
    return {id(_block(array)): _block(array) for array in case}


def _encode(case):
    blocks = _blocks(case)
    parts = [np.int64([len(case[0]), len(blocks), len(case)])]
    for block in blocks.values():
        parts += [np.int64(block.nbytes), block]
    for array in case:
        block = _block(array)
        parts.append(
            np.int64([list(blocks).index(id(block)), array.ctypes.data - block.ctypes.data, *array.strides])
        )
    return b"".join(part.tobytes() for part in parts)


def differing(got, expected):
    """Where the bits differ, other than between two NaNs."""
    bits = f"u{got.itemsize}"
    return (got.view(bits) != expected.view(bits)) & ~((got != got) & (expected != expected))


def assert_same_bits(got, expected):
    wrong = differing(np.ascontiguousarray(got), np.ascontiguousarray(expected))
    assert not wrong.any(), f"{got[wrong][:5]} for {expected[wrong][:5]} at {np.flatnonzero(wrong)[:5]}"
