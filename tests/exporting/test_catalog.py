"""An export of the whole catalog gives the JIT's bits, with each compiler and on each target.

It holds the float32 values. KGEN_FULL_EXPORT=1 adds float64 and the derivatives, and takes minutes.
"""

import os

import numpy as np
import pytest
from codegen_programs import differing
from exported_programs import build, calls_of, on_older_cpus, operands, results, write_main

import kgen
from kgen.runtime.target import runnable_targets

FULL = bool(os.environ.get("KGEN_FULL_EXPORT"))
CATALOG = [f for f in vars(kgen.activations).values() if isinstance(f, kgen.Activation)]
DTYPES = ["float32", "float64"] if FULL else ["float32"]
CALLS = calls_of(CATALOG, DTYPES, grad=FULL)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    kgen.export(CATALOG, folder, dtypes=DTYPES, grad=FULL)
    write_main(folder, CALLS)
    return folder


@pytest.mark.parametrize(("family", "cross"), [("g++", False), ("clang++", False), ("g++", True)])
def test_same_bits_as_the_jit(folder, family, cross):
    commands = build(folder, family, ["-O2"], cross)
    data = operands([0, -0.0, np.inf, -np.inf, np.nan, 1e30, -1e30, 1e-40, -104, 89])
    older = {} if cross else on_older_cpus(folder)
    for target, command in (older | commands).items():
        compiled = target is runnable_targets()[0]
        misses = [
            call.symbol
            for call, got in results(command, CALLS, data)
            if differing(got, call.expected(target, data, compiled)).any()
        ]
        assert not misses, target
