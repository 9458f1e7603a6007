"""The loops give the evaluator's bits at every length, layout and storage, and stay inside their arrays."""

import math

import ml_dtypes
import numpy as np
import pytest
from codegen_kernels import chain, convert, rarely, table_kernel
from codegen_programs import assert_same_bits, build

from kgen.codegen.function import vector_function
from kgen.codegen.heading import Heading
from kgen.codegen.loops import Loops
from kgen.codegen.ports import Access, Port
from kgen.ir.dtypes import DTYPES, FLOAT32, FLOAT64
from kgen.ir.evaluate import evaluate
from kgen.ir.kernel import Kernel
from kgen.ir.node import apply, select, var
from kgen.ir.ops import Op
from kgen.targets.records import AVX2, TARGETS

on_each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=str)
in_each_type = pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]


def normal(size, dtype, spread=2):
    return np.random.default_rng(size).normal(0, spread, size).astype(dtype)


def misaligned(size, dtype):
    return np.zeros(size * dtype.itemsize + 3, np.uint8)[:-3].view(dtype)


@on_each_target
@in_each_type
def test_every_length_and_layout(target, dtype, tmp_path):
    kernel, lane = table_kernel(dtype, target, pieces=8), dtype.numpy
    sizes = [*range(140), *range(1024, 1060)]
    cases = [[normal(size, lane), np.zeros(size, lane)] for size in sizes]
    cases += [[normal(size, lane)] * 2 for size in sizes]
    # From no lane on the rare path to all of them, which fills the queue in either of its two ways.
    cases += [[normal(9000, lane, spread)] * 2 for spread in (0.1, 1.5, 4, 1e4)]
    cases += [
        [normal(3000, lane)[::3], np.zeros(2000, lane)[::-2]],
        [np.broadcast_to(normal(1, lane), 700), np.zeros(700, lane)],
        [normal(1100, lane), misaligned(1100, lane)],
    ]
    expected = [evaluate(kernel.outputs, {"x": x}, target)[0] for x, _ in cases]
    build(kernel, None, tmp_path)(*cases)
    for (_, got), want in zip(cases, expected, strict=True):
        assert_same_bits(got, want)
    assert not cases[-3][1].base[::2].any()


@pytest.mark.parametrize(("target", "dtype"), [("avx512", FLOAT32), ("avx2", FLOAT64)], ids=str)
def test_a_kernel_in_stages_runs_in_place(target, dtype, tmp_path):
    a, b = var("a", dtype), var("b", dtype)
    early, is_low = rarely(a < -1, a * b, a + b), b < 0
    middle = rarely(~(abs(early) < 3), chain(a * b, 20), chain(early, 12))
    late = select(is_low, chain(middle, 12), select(is_low & (a < 0), early, b))
    kernel = Kernel((a, b), (late, early), dtype, TARGETS[target])
    assert len(Loops(kernel, [Port(dtype.name)] * 4).staging.usual) > 2
    cases = [
        [normal(n, dtype.numpy, spread), normal(n + 1, dtype.numpy)[1:]]
        for n in (40, 9000)
        for spread in (0.1, 9)
    ]
    expected = [evaluate(kernel.outputs, {"a": a, "b": b}, kernel.target) for a, b in cases]
    build(kernel, None, tmp_path)(*[[a, b, b, a] for a, b in cases])
    for (a, b), (first, second) in zip(cases, expected, strict=True):
        assert_same_bits(b, first)
        assert_same_bits(a, second)


@pytest.mark.parametrize("target", ["avx512", "avx2"])
def test_stores_that_bypass_the_cache(target, tmp_path):
    kernel = table_kernel(FLOAT32, TARGETS[target], pieces=8)
    pattern = normal(4099, np.float32, 1.3)
    x = np.resize(pattern, 2**22 + 5).copy()
    aligned, odd = np.zeros_like(x), misaligned(x.size, x.dtype)
    build(kernel, None, tmp_path)([x, aligned], [x, odd])
    expected = np.resize(evaluate(kernel.outputs, {"x": pattern}, kernel.target)[0], x.size)
    assert_same_bits(aligned, expected)
    assert_same_bits(odd, expected)


def nearest(values, half):
    """Doubles rounded once to a 16-bit format."""
    info = ml_dtypes.finfo(half)
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant)
    return (np.rint(values / step) * step).astype(half)


@on_each_target
@in_each_type
@np.errstate(all="ignore")
def test_half_precision_is_read_exactly_and_rounded_once(target, dtype, tmp_path):
    a, b, c, d = inputs = tuple(var(name, dtype) for name in "abcd")
    storages = ["float16", "bfloat16", dtype.name, dtype.name, "float32", "float32", "float16", "bfloat16"]
    run = build(Kernel(inputs, (a, b, c, d), dtype, target), [Port(name) for name in storages], tmp_path)
    every = [np.resize(np.arange(2**16, dtype=np.uint16), 4 * 2**16 - 3).copy().view(half) for half in HALVES]
    # Each number, and the tie between it and the next, with the floats on either side of that tie.
    wide = []
    for numbers in [np.float64(numbers[: 2**16]) for numbers in every]:
        ties = ((numbers + np.roll(numbers, 1)) / 2).astype(dtype.numpy)
        wide.append(np.concatenate([numbers, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)[3:]]))
    wide[0][:3] = 65519.99, 65520, -1e30
    wide = [values.astype(dtype.numpy) for values in wide]
    outputs = [np.zeros(every[0].size, storage) for storage in (np.float32, np.float32, *HALVES)]
    run(every + wide + outputs)
    for half, numbers, values, read, rounded in zip(
        HALVES, every, wide, outputs[:2], outputs[2:], strict=True
    ):
        assert_same_bits(read, numbers.astype(np.float32))
        assert_same_bits(rounded, nearest(values.astype(np.float64), half))


@on_each_target
@in_each_type
def test_uniform_inputs_and_sums(target, dtype, tmp_path):
    x, p, q = inputs = tuple(var(name, dtype) for name in "xpq")
    term = (
        rarely(p < 1, chain(p, 30), p) * convert(convert(q, FLOAT64) * 3, dtype)
        if dtype is FLOAT32
        else p * q
    )
    y = rarely(x < -3, chain(x * term, 30), select(q < p, x, 2 * x) + term)
    kernel = Kernel(inputs, (y, y, y, term), dtype, target)
    ports = [
        Port("float32"),
        Port(dtype.name, Access.UNIFORM),
        Port("float16", Access.UNIFORM),
        Port(dtype.name),
    ]
    ports += [Port("float64", Access.SUM), Port("float64", Access.ACCUMULATE), Port(dtype.name)]
    uniform = [np.full(1, 0.3, dtype.numpy), np.full(1, 1.5, np.float16)]
    cases = []
    for size, step in [(1, 1), (37, 1), (5003, 1), (1003, 2)]:
        ys, terms, totals = np.zeros(size, dtype.numpy), np.zeros(size, dtype.numpy), np.ones(size * step)
        cases.append([normal(size, np.float32), *uniform, ys, np.ones(1), totals[::step], terms])
    build(kernel, ports, tmp_path)(*cases)
    for xs, ps, qs, ys, total, totals, terms in cases:
        expected, _, _, expected_terms = evaluate(kernel.outputs, {"x": xs, "p": ps, "q": qs}, target)
        assert_same_bits(ys, expected)
        assert_same_bits(terms, expected_terms)
        assert_same_bits(totals, expected.astype(np.float64) + 1)
        assert total[0] == pytest.approx(math.fsum([1, *expected]), rel=1e-13)


def test_terms_of_uniform_inputs_are_computed_once():
    x, p = var("x", FLOAT32), var("p", FLOAT32)
    kernel = Kernel((x, p), (x * apply(Op.SQRT, p + 1),), FLOAT32, AVX2)
    constructor, call = vector_function(kernel, "f", Heading("f"), [p]).split("operator()")
    assert "sqrt(" in constructor
    assert "sqrt(" not in call


def test_a_long_deep_kernel_compiles(tmp_path):
    x = var("x", FLOAT32)
    kernel = Kernel((x,), (rarely(x < 0, chain(x + 1, 50), chain(x, 1500)),), FLOAT32, AVX2)
    xs, ys = normal(100, np.float32), np.zeros(100, np.float32)
    build(kernel, None, tmp_path)([xs, ys])
    assert_same_bits(ys, evaluate(kernel.outputs, {"x": xs}, AVX2)[0])
