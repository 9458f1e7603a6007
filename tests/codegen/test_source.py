"""What the generated text and its assembly look like."""

import os
import re
from pathlib import Path

import pytest
from codegen_kernels import rarely, subroutine, table_kernel
from toolchains import compiler_for, run

from kgen.codegen.function import vector_function
from kgen.codegen.heading import Heading
from kgen.codegen.jit import jit_source
from kgen.codegen.loops import Loops
from kgen.codegen.names import comment, parameter_names
from kgen.codegen.ports import Port
from kgen.ir.dtypes import FLOAT32
from kgen.ir.kernel import Kernel
from kgen.targets.records import AVX2, TARGETS

# The packed multiplication that each target has to use, on x86-64 or on AArch64.
PACKED = {
    "avx512": r"vfmadd\w+ps\s.*zmm",
    "avx2": r"vfmadd\w+ps\s.*ymm",
    "neon": r"fmla\s+v\d+\.4s",
    "portable": r"mulps|fmul\s+v\d+\.4s",
}


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_the_main_loop_is_packed_and_leaves_calls_to_the_rare_path(target):
    kernel = table_kernel(FLOAT32, target, pieces=8)
    [x], [y] = kernel.inputs, kernel.outputs
    kernel = Kernel((x,), (rarely(x > 1e6, subroutine(FLOAT32, target)(x), y.args[2]),), FLOAT32, target)
    compiler, _ = compiler_for(target)
    source = jit_source(kernel, None, Heading("f")).encode()
    assembly = run(*compiler, "-O2", "-S", "-o", "-", "-x", "c++", "-", input=source).decode()
    functions = dict(re.findall(r"(?ms)^(_Z\S+):$(.*?)\.cfi_endproc", assembly))
    [loop] = [
        body for name, body in functions.items() if re.search(r"\dmap(_deferring)?(_asking_again)?I", name)
    ]
    assert len(re.findall(PACKED[target.name], loop)) >= 10  # five terms, on two vectors
    assert not re.search(r"(mul|add|madd\d+)ss\s|f(mul|add|madd)\s+s\d", loop)
    divide = [name for name, body in functions.items() if re.search(r"divps|fdiv", body)]
    assert divide and all("quotient" in name for name in divide)
    assert "quotient" not in loop


def test_clang_aligns_the_stack_of_the_main_loop():
    compiler, _ = compiler_for(AVX2, "clang++")
    table = table_kernel(FLOAT32, AVX2, pieces=8)
    kernel = Kernel(table.inputs, (table.outputs[0].args[2],), FLOAT32, AVX2)  # a queue would align it anyway
    source = jit_source(kernel, None, Heading("f")).encode()
    assembly = run(*compiler, "-std=c++17", "-O2", "-S", "-o", "-", "-x", "c++", "-", input=source).decode()
    [loop] = re.findall(r"(?ms)^_Z\S+\dmap(?:_prefetching)?I\S+:(.*?)\.cfi_endproc", assembly)
    assert re.search(r"andq\s+\$-32, %rsp", loop)


def test_golden_kernel_and_loops():
    """KGEN_UPDATE_GOLDEN=1 rewrites the file."""
    kernel, golden = table_kernel(FLOAT32, AVX2, 8, 2, slow_length=20), Path(__file__).with_name("golden.cpp")
    function = vector_function(kernel, "f", Heading("f", "a table", "Its docstring."))
    text = "\n".join([function, *Loops(kernel, [Port("float32")] * 2).map_definitions()])
    if os.environ.get("KGEN_UPDATE_GOLDEN"):
        golden.write_text(text)
    assert text == golden.read_text()


def test_the_source_opens_with_the_formula_the_docstring_and_the_cost():
    source = jit_source(table_kernel(FLOAT32, AVX2, 8), None, Heading("f", "x + 1", "Adds one."))
    assert source.startswith(
        "// f = x + 1\n//\n// Adds one.\n//\n// float32 on avx2: 16 operations, and 60 more"
    )


def test_parameters_get_distinct_safe_names():
    texts = [
        "new",
        "NAN",
        "\N{GREEK SMALL LETTER ALPHA}",
        "alpha",
        "x_{1}",
        "1st",
        "__x",
        "n",
        "n_",
        "size_t",
    ]
    expected = ["new_", "NAN_", "alpha", "alpha_2", "x_1", "x1st", "x", "n_", "n_2", "size_t_"]
    assert parameter_names(texts, "n") == expected


def test_any_text_stays_a_comment():
    text = "*/ a\\\nb\\ \t\rc??/\fd\0\N{RIGHT-TO-LEFT OVERRIDE}\N{LINE SEPARATOR}" + "e" * 109 + "\\f"
    source = f"{comment(text)}\nint kept;\n".encode()
    command = ["-std=c11", "-Wall", "-Werror", "-E", "-P", "-x", "c", "-"]
    assert run(*compiler_for(TARGETS["portable"])[0], *command, input=source).split() == [b"int", b"kept;"]
