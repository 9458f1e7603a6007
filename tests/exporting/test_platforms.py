"""Exports and the runtime, built for other platforms and with other support libraries."""

import platform
import subprocess

import pytest
from stream_models import dense, lstm, signal
from toolchains import FREESTANDING, STRICT, require, run

import kgen
from kgen.runtime.target import runnable_targets
from kgen.stream import Model

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the compilers must be for x86")

PLAYER = """
#include <stdio.h>
#include "acts.h"
static acts::amp model;
int main() {
  float x[64];
  if (fread(x, sizeof x, 1, stdin) != 1) return 1;
  model.process(x, x, 64);
  fwrite(x, sizeof x, 1, stdout);
}
"""
# Its status is 0 if softplus(-0.7) is right. It needs no 32-bit C library.
BARE = """
#include "acts.h"
extern "C" __attribute__((force_align_arg_pointer)) void _start() {
  const float error = acts::softplus(-0.7f) - 0.403186049f;
  __asm__ volatile("int $0x80" : : "a"(1), "b"(int(!(-1e-7f < error && error < 1e-7f))));
}
"""


def test_a_static_model_that_is_made_before_the_support_library_starts(tmp_path):
    require("clang++")
    model, x = Model([lstm(1, 10), dense(10, 1)], name="amp"), signal(64, 1)
    kgen.export([model], tmp_path, targets=[runnable_targets()[0].name])
    (tmp_path / "main.cpp").write_text(PLAYER)
    run(
        "clang++",
        "-std=c++17",
        "-O1",
        "--rtlib=compiler-rt",
        "main.cpp",
        "acts.cpp",
        "-o",
        "main",
        cwd=tmp_path,
    )
    assert run(tmp_path / "main", input=x.tobytes()) == model.process(x).tobytes()


@pytest.mark.parametrize("family", ["g++", "clang++"])
def test_32_bits_are_refused_with_x87_and_right_with_the_flags_that_are_named(family, tmp_path):
    require(family, "qemu-i386")
    kgen.export([kgen.activations.softplus], tmp_path, targets=["portable"], dtypes=["float32"], grad=False)
    (tmp_path / "main.cpp").write_text(BARE)
    build = [
        family,
        *STRICT,
        *FREESTANDING,
        "-m32",
        "-O2",
        "-fno-exceptions",
        "-fno-pic",
        "-c",
        "acts.cpp",
        "main.cpp",
    ]
    assert b"-msse2 -mfpmath=sse" in subprocess.run(build, cwd=tmp_path, capture_output=True).stderr
    run(*build, "-msse2", "-mfpmath=sse", "-ffunction-sections", cwd=tmp_path)
    run("ld", "-melf_i386", "--gc-sections", "acts.o", "main.o", "-o", "main", cwd=tmp_path)
    run("qemu-i386", tmp_path / "main")
