"""Exported code stays right under the flags of the project that it is dropped into."""

import numpy as np
import pytest
from codegen_programs import differing
from exported_programs import build, calls_of, operands, results, write_main
from toolchains import STRICT, compiler_for, run

import kgen
from kgen.runtime.target import runnable_targets
from kgen.targets.records import AVX2, AVX512, NEON, PORTABLE

# Between them: tables, range reduction, a division, a square root and rare paths.
FUNCTIONS = [kgen.activations.mish, kgen.activations.squareplus]
CALLS = calls_of(FUNCTIONS, ["float32", "float64"], grad=False)
FAMILIES = ["g++", "clang++"]
OFAST = ["-O3", "-ffast-math"]  # newer Clangs warn of the short spelling


def assert_same_bits(command, target):
    """Flush-to-zero is on, so the results that it would change are left out."""
    data = operands()
    for call, got in results(command, CALLS, data):
        expected = call.expected(target, data)
        wrong = differing(got, expected) & (abs(expected) > 2.0**-100)
        assert not wrong.any(), (call.symbol, data[0][wrong][:3], got[wrong][:3], expected[wrong][:3])


def exported(folder, target):
    kgen.export(FUNCTIONS, folder, targets=[target.name], grad=False)
    write_main(folder, CALLS)


@pytest.mark.parametrize("target", [AVX512, AVX2, NEON, PORTABLE], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_ofast(family, target, tmp_path):
    compiler, emulator = compiler_for(target, family)
    exported(tmp_path, target)
    native = [] if emulator else ["-march=native"]
    run(*compiler, *STRICT, *OFAST, *native, "acts.cpp", "main.cpp", "-o", "main", cwd=tmp_path)
    assert_same_bits([*emulator, tmp_path / "main"], target)


@pytest.mark.parametrize("target", [AVX512, AVX2, NEON], ids=str)
@pytest.mark.parametrize("family", FAMILIES)
def test_inline_overloads_in_a_loop_built_with_ofast(family, target, tmp_path):
    compiler, emulator = compiler_for(target, family)
    exported(tmp_path, target)
    loops = []
    for call in CALLS:
        scalar = {"float32": "float", "float64": "double"}[call.dtype]
        register = target.native[call.dtype == "float64"]
        loops.append(f"""
            void {call.symbol}(const {scalar}* x, {scalar}* y, size_t n) {{
              for (size_t i = 0, lanes = sizeof({register}) / sizeof *x; i < n; i += lanes) {{
                {register} v = {{}};
                const size_t bytes = (n - i < lanes ? n - i : lanes) * sizeof *x;
                memcpy(&v, x + i, bytes), v = acts::{call.f.name}(v), memcpy(y + i, &v, bytes);
              }}
            }}""")
    (tmp_path / "own.cpp").write_text('#include "acts.h"\n#include "acts_simd.h"\n' + "".join(loops))
    features = {AVX512: ["-mavx512f", "-mavx512dq"], AVX2: ["-mavx2", "-mfma"], NEON: []}[target]
    run(*compiler, *STRICT, *OFAST, *features, "own.cpp", "main.cpp", "-o", "main", cwd=tmp_path)
    assert_same_bits([*emulator, tmp_path / "main"], target)


def test_tails_that_pass_through_subnormals_hold_under_flush_to_zero(tmp_path):
    tails = {
        "a": kgen.activation(lambda x: kgen.log(kgen.erfc(x)), name="a"),
        "b": kgen.activation(lambda x: kgen.log(kgen.log(1 + kgen.exp(x))), name="b"),
    }
    calls, target = calls_of(tails.values(), ["float32"], grad=False), runnable_targets()[0]
    kgen.export(tails, tmp_path, targets=[target.name], dtypes=["float32"], grad=False)
    write_main(tmp_path, calls)
    data = np.tile(np.r_[np.linspace(8, 11, 650), np.linspace(-110, -80, 651)], (3, 1))
    for call, got in results(build(tmp_path, "g++", OFAST)[target], calls, data):
        np.testing.assert_allclose(got, call.f(data[0].astype(np.float32).astype(float)), rtol=5e-7)


def test_sanitizers_in_a_debug_build(tmp_path):
    exported(tmp_path, runnable_targets()[0])
    flags = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    [(target, command)] = build(tmp_path, "g++", flags).items()
    assert_same_bits(command, target)
