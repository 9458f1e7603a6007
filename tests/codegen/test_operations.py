"""The evaluator and the compiled code agree, bit for bit, on every operation."""

import numpy as np
import pytest
from codegen_kernels import named_outputs
from toolchains import STRICT, compiler_for, run

from kgen.codegen.heading import Heading
from kgen.codegen.jit import jit_source
from kgen.ir.dtypes import DTYPES
from kgen.ir.evaluate import evaluate
from kgen.ir.kernel import Kernel
from kgen.ir.targets import PORTABLE, TARGETS

MAIN = """
#include <stdio.h>
static %(type)s data[%(ports)d][%(size)d];
int main() {
  if (!fread(data, 3 * sizeof data[0], 1, stdin)) return 1;
  char* operands[%(ports)d];
  ptrdiff_t strides[%(ports)d];
  for (int i = 0; i < %(ports)d; ++i) operands[i] = (char*)data[i], strides[i] = sizeof data[0][0];
  kgen_loop(operands, strides, %(size)d);
  fwrite(data[3], sizeof data[0], %(ports)d - 3, stdout);
}
"""


def operands(dtype):
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    sizes = np.array([0, 0.5, 1, 1.5, 2.5, 0.0625, 200, info.max, info.tiny, info.smallest_subnormal, np.inf])
    special = np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)
    any_bits = np.frombuffer(rng.bytes(3000 * info.bits // 8), dtype).reshape(3, -1)
    cases = [
        np.reshape(np.meshgrid(special, special, special), (3, -1)),
        np.where(np.isnan(any_bits), 1, any_bits),
        rng.normal(size=(3, 2000)).astype(dtype),
    ]
    return rng.permutation(np.concatenate(cases, axis=1), axis=1)


def check(dtype, target, family, flags, folder):
    compiler, emulator = compiler_for(target, family)
    inputs, nodes = named_outputs(dtype, target)
    data = operands(dtype.numpy)
    kernel = Kernel(inputs, tuple(nodes.values()), dtype, target)
    shape = {"type": {32: "float", 64: "double"}[dtype.bits], "ports": 3 + len(nodes), "size": data.shape[1]}
    (folder / "all.cpp").write_text(jit_source(kernel, None, Heading("all")) + MAIN % shape)
    # Linking with -Ofast would also turn on flush-to-zero, which the evaluator does not model.
    run(*[word for word in compiler if word != "-static"], *STRICT, *flags, "-c", "all.cpp", cwd=folder)
    run(*compiler, "all.o", "-o", "all", cwd=folder)
    got = np.frombuffer(run(*emulator, folder / "all", input=data.tobytes()), dtype.numpy).reshape(len(nodes), -1)
    expected = evaluate(kernel.outputs, dict(zip("abc", data, strict=True)), target)
    differing = {}
    for name, ours, theirs in zip(nodes, got, expected, strict=True):
        same = (ours.view(dtype.unsigned) == theirs.view(dtype.unsigned)) | (np.isnan(ours) & np.isnan(theirs))
        if not same.all():
            differing[name] = (data.T[~same][0], ours[~same][0], theirs[~same][0])
    assert not differing


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
@pytest.mark.parametrize("family", ["g++", "clang++"])
def test_compiled_code_is_the_evaluator(family, target, dtype, tmp_path):
    check(dtype, target, family, ["-O2"], tmp_path)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_portable_is_iso_cpp(dtype, tmp_path):
    check(dtype, PORTABLE, "g++", ["-O1", "-DKGEN_GNU=0"], tmp_path)
