"""The names, the signatures and the files of an export."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import sympy
from toolchains import STRICT, compiler_for, run

import kgen
from kgen.targets.records import PORTABLE

RELU = kgen.activations.relu
LEAN = {"targets": ["portable"], "dtypes": ["float32"], "grad": False}


@kgen.activation
def awkward(new, α, NAN=2.0, n=3.0):
    """Ends */ a comment, and goes on \\"""
    return new * α + NAN, new * n


def run_program(folder, file, text, sources):
    (folder / file).write_text(text)
    [compiler], _ = compiler_for(PORTABLE)
    language = ["-x", "c", "-std=c99"] if file.endswith(".c") else []
    run(compiler, *STRICT[bool(language) :], *language, "-c", file, "-o", "main.o", cwd=folder)
    run(compiler, *STRICT, "-O1", "main.o", *sources, "-o", "main", cwd=folder)
    return [float(word) for word in run(folder / "main").split()]


def test_cpp_overloads_awkward_names_and_two_libraries(tmp_path):
    x1, dx1 = sympy.symbols("x_{1} dx_{1}")
    items = {"awkward": awkward, "delete": kgen.activation(x1 * dx1, [x1, dx1]), "RELU": RELU, "avx2": RELU}
    kgen.export(items, tmp_path, uniform=["NAN"], targets=["avx2"])
    kgen.export(
        {"RELU": kgen.activation(lambda x: -x)}, tmp_path, name="other lib", dtypes="float32", grad=False
    )
    main = """
        #include <math.h>
        #include <stdio.h>
        #include "acts.h"
        #include "acts_simd.h"
        #include "other_lib.h"
        #include "other_lib_simd.h"
        int main() {
          float a[] = {1, 2}, b[] = {10, 20}, y0[2], y1[2], one, two;
          acts::awkward(a, b, 0.5f, y0, y1, 2);
          printf("%g %g ", y0[1], y1[1]);
          acts::awkward_grad(1.f, 7.f, 0.f, &one, &two);
          printf("%g %g ", one, two);
          acts::awkward_vjp(y0, y1, a, b, 0.5f, y0, y1, 2);  // in place
          printf("%g %g ", y0[1], y1[1]);
          printf("%g %g %g ", acts::delete_(3.0, 4.0), acts::avx2_grad(2.f), acts::RELU_vjp(5.0, 1.0));
          printf("%g %g", acts::RELU(1.5f), other_lib::RELU(1.5f));
        }"""
    printed = run_program(tmp_path, "main.cpp", main, ["acts.cpp", "other_lib.cpp"])
    assert printed == [40.5, 6, 7, 3, 40.5 * 20 + 6 * 3, 81, 12, 1, 5, 1.5, -1.5]
    assert (
        "// Ends */ a comment, and goes on \\ //\n// Compiled in: n = 3.0."
        in (tmp_path / "acts.h").read_text()
    )


@pytest.mark.filterwarnings("ignore::kgen.AccuracyWarning")
def test_guarded_kernels_with_equally_many_arrays_keep_their_own_loops(tmp_path):
    """The value of one has four inputs and an output, and the vjp of the other three and two."""
    acon = kgen.activation(lambda x, p, q, b: (p - q) * x * kgen.sigmoid(b * (p - q) * x) + q * x)
    items = {"acon": acon, "swiglu": kgen.activations.swiglu}
    kgen.export(items, tmp_path, targets=["avx512"], dtypes=["float64"])
    run(*compiler_for(PORTABLE)[0], *STRICT, "-fsyntax-only", "acts.cpp", cwd=tmp_path)


def test_the_header_is_c(tmp_path):
    kgen.export(
        [RELU, kgen.activations.leaky_relu], tmp_path, targets=["portable"], uniform=["negative_slope"]
    )
    main = """
        #include <stdio.h>
        #include "acts.h"
        int main(void) {
          float x[] = {-2, 3}, dy[] = {5, 7}, y[2];
          double wide[] = {-4};
          acts_relu_f32(x, y, 2), printf("%g %g ", y[0], y[1]);
          acts_leaky_relu_vjp_f32(dy, x, 0.5f, y, 2), printf("%g %g ", y[0], y[1]);
          acts_leaky_relu_grad_f64(wide, 0.25, wide, 1), printf("%g ", wide[0]);
          acts_relu_f32(NULL, NULL, 0), printf("%g", acts_relu_scalar_f32(9));
        }"""
    assert run_program(tmp_path, "main.c", main, ["acts.cpp"]) == [0, 3, 2.5, 7, 0.25, 9]


def test_options_trim_the_output(tmp_path):
    paths = kgen.export([RELU], tmp_path, targets=["avx2"], dtypes=["float32"], grad=False)
    assert [path.name for path in paths] == ["acts.h", "acts.cpp", "acts_simd.h"]
    text = "".join(path.read_text() for path in paths)
    assert "namespace avx2" in text and "namespace portable" in text
    assert not [word for word in ("avx512", "neon", "relu_f64(", "_grad", "_vjp") if word in text]
    kgen.export([RELU], tmp_path, **LEAN)
    assert sorted(os.listdir(tmp_path)) == ["acts.cpp", "acts.h"]


def test_the_banner_has_the_version_and_each_bound(tmp_path):
    items = {
        "exp": kgen.activation(lambda x: kgen.exp(x)),
        "product": kgen.activation(lambda a, b: a * b),
        "tight": kgen.activation(lambda a, b: a * b).within(5),
        "rough": RELU.approximate(1e-3),
    }
    banners = {
        path.read_text().partition("\n#")[0] for path in kgen.export(items, tmp_path, targets=["avx2"])
    }
    for banner in banners:
        assert f"kgen {kgen.__version__}." in banner
        assert "exp: 4 ULP in float32, 4 ULP in float64\n" in banner
        assert "exp_grad: 8 units in float32, 16 units in float64\n" in banner
        assert "product: 64 units in float32, 2048 units in float64\n" in banner
        assert "tight_vjp: 10 units in float32, 10 units in float64, for each slope\n" in banner
        assert "rough: 4 units in float32, 8 units in float64, or 0.001 * max(1, abs(exact))" in banner


def test_another_process_writes_the_same_bytes(tmp_path):
    paths = kgen.export([kgen.activations.silu], tmp_path / "here", dtypes=["float32"], grad=False)
    script = "import kgen; kgen.export([kgen.activations.silu], 'there', dtypes=['float32'], grad=False)"
    settings = {"KGEN_CACHE_DIR": str(tmp_path / "cache"), "KGEN_TARGET": "portable", "PYTHONHASHSEED": "7"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | settings, check=True)
    assert [path.read_bytes() for path in paths] == [
        (tmp_path / "there" / p.name).read_bytes() for p in paths
    ]


def test_a_file_of_the_user_s_is_never_replaced_or_removed(tmp_path):
    (tmp_path / "acts.cpp").write_text("mine")
    with pytest.raises(kgen.KgenError, match=r"acts\.cpp exists and kgen did not generate it"):
        kgen.export([RELU], tmp_path, **LEAN)
    assert os.listdir(tmp_path) == ["acts.cpp"]
    (tmp_path / "acts.cpp").rename(tmp_path / "acts_simd.h")
    kgen.export([RELU], tmp_path, **LEAN)
    assert (tmp_path / "acts_simd.h").read_text() == "mine"


def test_a_failed_write_changes_nothing(tmp_path, monkeypatch):
    before = {path: path.read_bytes() for path in kgen.export([RELU], tmp_path, **LEAN)}
    write_bytes = Path.write_bytes

    def fill_the_disk(path, content):
        write_bytes(path, content[:2000])
        if len(content) > 2000:
            raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        kgen.export({"renamed": RELU}, tmp_path, **LEAN)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ([RELU, RELU], {}, "would both be called relu"),
        ({"a-b": RELU, "a b": RELU}, {}, "would both be called a_b"),
        ([RELU, RELU.grad], {"grad": True}, "relu and relu_grad would both define acts_relu_grad"),
        ([], {}, "nothing to export"),
        ([abs], {}, "through kgen.activation first"),
        ([RELU], {"uniform": ["beta"]}, "uniform names beta, but the operands are x"),
        ([RELU], {"targets": ["sse"]}, "not sse"),
        ([RELU], {"dtypes": ["float16"]}, "not float16"),
        *[([RELU], {"name": name}, "already uses it") for name in ("class", "math", "exit")],
    ],
)
def test_refusals(items, options, message, tmp_path):
    with pytest.raises((kgen.KgenError, TypeError), match=message):
        kgen.export(items, tmp_path, **LEAN | options)
    assert not os.listdir(tmp_path)
