"""No MSVC is at hand, so GCC stands in for it, with its own liberties taken away."""

import platform
import re

import pytest
from stream_models import dense, lstm
from toolchains import require, run

import kgen
from kgen.stream import Model

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the compiler must be for x86")

# Each register in a box of its own, and the intrinsics on those boxes.
BOXES = r"""
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include "acts.h"
#define __forceinline inline
#define __declspec(...)
unsigned __popcnt(unsigned);
void __cpuidex(int*, int, int);
template <class T> struct Boxed { using Type = T; };
#define BOX(size) union Register##size { __m##size hidden; }; \
  template <> struct Boxed<__m##size> { using Type = Register##size; }; \
  template <> struct Boxed<__m##size*> { using Type = Register##size*; }; \
  template <> struct Boxed<const __m##size*> { using Type = const Register##size*; };
BOX(128) BOX(128d) BOX(128i) BOX(256) BOX(256d) BOX(256i) BOX(512) BOX(512d) BOX(512i)
template <class R, class... A>
auto boxed(R (*)(A...)) -> typename Boxed<R>::Type (*)(typename Boxed<A>::Type...);
"""


def test_what_msvc_is_given_has_none_of_gccs_extensions(tmp_path):
    """MSVC's registers are unions, which have neither operators nor subscripts. Here they are made so."""
    require("g++")
    items = [kgen.activations.mish, Model([lstm(1, 10), dense(10, 1)], name="amp")]
    kgen.export(items, tmp_path, targets=["avx512", "avx2"], dtypes=["float32"], grad=False)
    text = (tmp_path / "acts.cpp").read_text("utf-8") + (tmp_path / "acts_simd.h").read_text("utf-8")
    compiler = ["g++", "-std=c++17", "-xc++", "-w", "-O1", "-"]
    macros = ["-DKGEN_GNU=0", "-DKGEN_MSVC=1", "-D_M_X64", "-U__GNUC__"]
    code = run(*compiler, *macros, "-E", "-P", input=re.sub("#include .*", "", text).encode()).decode()
    assert "_mm512_fmadd_ps" in code and "_mm_setcsr" in code
    assert not re.findall(r"__asm__|__attribute__|__builtin_\w+", code)
    code = re.sub(r"\b__m(\d+[di]?)\b", r"Register\1", code)
    code = re.sub(r"\b(_mm\d*_\w+)\(", r"boxed(\1)(", code)
    run(*compiler, "-fsyntax-only", input=(BOXES + code).encode(), cwd=tmp_path)
