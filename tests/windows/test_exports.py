"""Exports that are built for Windows give Linux's bits. These tests run on Linux, and start Wine."""

import re

import numpy as np
import pytest
from codegen_programs import assert_same_bits
from exported_programs import calls_of, operands, results, write_main
from stream_models import dense, gru, lstm, signal
from toolchains import FREESTANDING, STRICT, run

import kgen
from kgen.runtime.target import runnable_targets
from kgen.stream import Model
from kgen.targets.records import AVX2, AVX512, PORTABLE

MINGW = "x86_64-w64-mingw32-g++-posix"
CLANG = ["clang++", "--target=x86_64-pc-windows-msvc", *FREESTANDING]
COMPILERS = {
    "mingw": [MINGW, "-O2"],
    "mingw_debug": [MINGW, "-O0"],
    "clang": [*CLANG, "-O2"],
    # The code that MSVC is given. Unlike MSVC, Clang has to be told which instructions it may use.
    "as_msvc": [*CLANG, "-O2", "-DKGEN_GNU=0", "-DKGEN_MSVC=1", "-ffp-contract=off", "-w"],
}
FEATURES = {AVX2: ["-mavx2", "-mfma", "-mf16c"], PORTABLE: []}
FEATURES[AVX512] = [*FEATURES[AVX2], "-mavx512dq", "-mavx512bw"]
GUARDED = kgen.activation(lambda x, y: kgen.log(x * x + y * y) - 2 * kgen.log(abs(x)), name="gap")
FUNCTIONS = [kgen.activations.mish, kgen.activations.squareplus, GUARDED]
CALLS = calls_of(FUNCTIONS, ["float32", "float64"], grad=False)
DATA = operands([0, np.inf, -np.inf, np.nan, 1e-40, -100])
# Text streams would change the bytes. Code for the MSVC ABI refers to `_fltused` and `__chkstk`.
SUPPORT = """
#include <fcntl.h>
#include <io.h>
extern "C" { int _fltused = _setmode(0, _O_BINARY) + _setmode(1, _O_BINARY); }
__asm__(".text; .globl __chkstk; __chkstk: jmp ___chkstk_ms");
"""
# Each call is at another of the stack's four alignments. It ends with the flush of a subnormal output.
PLAYER = """
#include <stdio.h>
#include "acts.h"
static acts::amp amp;
static acts::fade fade;
float x[200], y[201];
int main() {
  if (fread(x, sizeof x, 1, stdin) != 1) return 1;
  for (int i = 0; i < 200; i += 50) {
    *static_cast<volatile char*>(__builtin_alloca(16 + i / 50 * 16)) = 0;
    amp.process(x + i, y + i, 50);
  }
  const float tiny = 1e-20f;
  fade.process(&tiny, y + 200, 1);
  fwrite(y, sizeof y, 1, stdout);
}
"""

every_compiler = pytest.mark.parametrize("compiler", COMPILERS)


def under_wine(folder, compiler, target):
    features = FEATURES[target] if compiler == "as_msvc" else []
    (folder / "support.cpp").write_text(SUPPORT)
    run(*COMPILERS[compiler], *STRICT, *features, "-c", "acts.cpp", "-o", "acts.obj", cwd=folder)
    run(MINGW, "main.cpp", "support.cpp", "acts.obj", "-static", "-o", "main.exe", cwd=folder)
    return ["wine", folder / "main.exe"]


@pytest.fixture(scope="module", params=runnable_targets(), ids=str)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def on_linux(target, tmp_path_factory):
    """The folder of a program, and its results."""
    folder = tmp_path_factory.mktemp(target.name)
    kgen.export(FUNCTIONS, folder, targets=[target.name], grad=False)
    write_main(folder, CALLS)
    run("g++", "-std=c++17", "-O1", "acts.cpp", "main.cpp", "-o", "main", cwd=folder)
    return folder, dict(results([folder / "main"], CALLS, DATA))


@every_compiler
@pytest.mark.filterwarnings("ignore::kgen.AccuracyWarning")
def test_activations(compiler, target, on_linux):
    folder, expected = on_linux
    for call, got in results(under_wine(folder, compiler, target), CALLS, DATA):
        assert_same_bits(got, expected[call])


@every_compiler
def test_stream_models(compiler, target, tmp_path, monkeypatch):
    monkeypatch.setenv("KGEN_TARGET", target.name)
    amp = Model([lstm(1, 10), gru(10, 5), dense(5, 1)], name="amp")
    fade = Model(
        [gru(1, 1), kgen.activation(lambda x: x * 1e-30), kgen.activation(lambda x: x * 1e-10)], name="fade"
    )
    kgen.export([amp, fade], tmp_path, targets=[target.name])
    (tmp_path / "main.cpp").write_text(PLAYER)
    x = signal(200, 1)
    got = np.frombuffer(run(*under_wine(tmp_path, compiler, target), input=x.tobytes()), np.float32)
    assert_same_bits(got[:200], amp.process(x)[:, 0])
    assert got[200] == 0


def test_mingws_aligned_moves_become_unaligned(tmp_path):
    """Debian has patched its GCC to make none, so here they are written out."""
    kgen.export([kgen.activations.relu], tmp_path, targets=["avx2"], dtypes=["float32"], grad=False)
    moves = ["vmovaps", "vmovapd", "vmovdqa", "vmovdqa32", "vmovdqa64"]
    body = "".join(f'__asm__("{move} %ymm0, 16(%rsp)");' for move in moves)
    (tmp_path / "own.cpp").write_text(f'#include "acts_simd.h"\nvoid own() {{ {body} }}')
    run(MINGW, *STRICT, "-c", "own.cpp", cwd=tmp_path)
    listing = run("x86_64-w64-mingw32-objdump", "-d", tmp_path / "own.o").decode()
    assert re.findall(r"vmov\w+", listing) == ["vmovups", "vmovupd", "vmovdqu", "vmovdqu32", "vmovdqu64"]
