"""The evaluator and the compiled code agree, bit for bit, on every operation."""

import numpy as np
import pytest
from codegen_kernels import named_outputs
from codegen_programs import build, differing

from kgen.ir.dtypes import FLOAT32, FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.ir.kernel import Kernel
from kgen.targets.records import PORTABLE, TARGETS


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
    inputs, nodes = named_outputs(dtype, target)
    kernel = Kernel(inputs, tuple(nodes.values()), dtype, target)
    data = [row.copy() for row in operands(dtype.numpy)]
    got = [np.zeros_like(data[0]) for _ in nodes]
    build(kernel, None, folder, family, flags)(data + got)
    expected = evaluate(kernel.outputs, dict(zip("abc", data, strict=True)), target)
    misses = {
        name: ([row[wrong][0] for row in data], ours[wrong][0], theirs[wrong][0])
        for name, ours, theirs in zip(nodes, got, expected, strict=True)
        if (wrong := differing(ours, theirs)).any()
    }
    assert not misses


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
@pytest.mark.parametrize(
    ("family", "dtype"), [("g++", FLOAT32), ("g++", FLOAT64), ("clang++", FLOAT32)], ids=str
)
def test_compiled_code_is_the_evaluator(family, target, dtype, tmp_path):
    check(dtype, target, family, ["-O2"], tmp_path)


def test_portable_is_iso_cpp(tmp_path):
    check(FLOAT32, PORTABLE, "g++", ["-O1", "-DKGEN_GNU=0"], tmp_path)
