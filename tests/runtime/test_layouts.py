"""Arrays of every type, shape and stride. The numbers are small integers, so every result is exact."""

import mmap
import os
import tempfile
import tracemalloc
import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kgen


@kgen.activation
def double(x):
    return 2 * x


@kgen.activation
def mix(x, y):
    return x * y - y


def reference(x, y):
    return x * y - y


def scrambled(rng, shape):
    """An array of this shape, with its axes permuted, reversed and spaced out in memory."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, -1, 2], len(shape))
    base = rng.integers(-4, 5, [shape[axis] * abs(steps[axis]) for axis in order]).astype(np.float32)
    return base.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]


def summed(array, shape):
    padded = (1,) * (array.ndim - len(shape)) + shape
    return array.sum(tuple(i for i, extent in enumerate(padded) if extent == 1)).reshape(shape)


def test_random_layouts_forward_and_backward():
    rng = np.random.default_rng(0)
    for _ in range(400):
        shape = tuple(rng.choice([1, 2, 3, 17, 70, 1100], rng.integers(0, 5)).tolist())
        if np.prod(shape) > 2e6:
            continue
        narrower = tuple(extent if rng.random() < 0.5 else 1 for extent in shape)[rng.integers(0, 2) :]
        x, y, dy = scrambled(rng, shape), scrambled(rng, narrower), scrambled(rng, shape)
        assert_array_equal(mix(x, y), reference(x, y), strict=True)
        assert_array_equal(mix(x, y, out=scrambled(rng, shape)), reference(x, y), strict=True)
        dx, gradient = mix.vjp(dy, x, y)
        assert_array_equal(dx, dy * y, strict=True)
        assert_array_equal(gradient, summed(np.asarray(dy * (x - 1)), narrower), strict=True)


@pytest.mark.parametrize("shape", [(5000, 2), (1403, 3), (9, 700, 16), (129, 100), (70_001, 7)])
def test_short_rows(shape):
    rng = np.random.default_rng(0)
    x, dy = rng.integers(-4, 5, (2, *shape)).astype(np.float32)
    for y in (scrambled(rng, shape[-1:]), scrambled(rng, shape[-1:])[::-1], x[..., :1]):
        assert_array_equal(mix(x, y), reference(x, y))
        dx, gradient = mix.vjp(dy, x, y)
        assert_array_equal(dx, dy * y)
        assert_array_equal(gradient, summed(dy * (x - 1), y.shape))


@pytest.mark.parametrize(
    "operand",
    [
        *(np.arange(5).astype(t) for t in ("f2", "f4", "f8", ">f4", ">f8", "?", "i1", "u2", "i4", "i8")),
        np.zeros(21, np.uint8)[1:].view(np.float32),
        np.broadcast_to(np.float32(3), (4, 5)),
        np.ones((0, 3), np.float32),
        np.array(1.5, np.float32),
        *(np.float16(2), np.float32(2), np.float64(2), np.int16(2), 2, 2.5, [1, 2], [[0.5]], ()),
    ],
    ids=repr,
)
def test_types_are_those_of_a_ufunc(operand):
    result, model = double(operand), np.tanh(operand)
    if np.asarray(operand).itemsize == 1:  # but never float16 from integers
        model = model.astype(np.float32)
    assert (type(result), result.dtype, result.shape) == (type(model), model.dtype, model.shape)
    assert_array_equal(result, 2 * np.asarray(operand, float))


@pytest.mark.parametrize("number", [True, 3, 0.1])
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8"])
def test_integers_meet_a_python_number_as_in_a_ufunc(dtype, number):
    x = np.ones(3, dtype)
    assert mix(x, number).dtype == np.promote_types(np.hypot(x, number).dtype, np.float32)


def test_python_numbers_never_widen():
    x = np.ones(3, np.float32)
    assert {mix(x, y).dtype.name for y in (2, 2.5, True, Fraction(1, 2), 10**30)} == {"float32"}
    assert mix(x, np.float64(2)).dtype == mix(x, np.ones(3)).dtype == np.float64


@pytest.mark.parametrize(
    "operand", [1j, np.ones(2, complex), "1.5", None, [None], np.ones(2, "m8[s]")], ids=repr
)
def test_what_is_not_real_is_refused(operand):
    with pytest.raises(TypeError, match="real numbers"):
        double(operand)


def test_shapes_that_do_not_broadcast():
    with pytest.raises(ValueError, match=r"\(2,\) \(3,\)"):
        mix(np.ones(2), np.ones(3))


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_half_precision_is_computed_in_float32_and_rounded_once(name):
    if name == "bfloat16":
        pytest.importorskip("ml_dtypes")
    x = np.random.default_rng(0).standard_normal((300, 40)).astype(name)
    x[:, 0], x[:, 1] = 0, 1 + 2**-7  # sums of the gradient that are zero, and that overflow float16
    y, wide = x[0], x.astype(np.float32)
    assert_array_equal(mix(x, y), mix(wide, wide[0]).astype(name), strict=True)
    dy = (x * np.array([1, 60000, 1e-7, *[1] * 37])).astype(name)
    total = (dy.astype(np.float32) * (wide - 1)).sum(0, dtype=float)
    with np.errstate(over="ignore"):
        assert_array_equal(mix.vjp(dy, x, y)[1], total.astype(name), strict=True)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_long_half_arrays_are_looked_up_with_the_same_bits(monkeypatch, name):
    if name == "bfloat16":
        pytest.importorskip("ml_dtypes")
    monkeypatch.setenv("KGEN_TARGET", "portable")  # on which this is costly enough
    f = kgen.activation(lambda x, a: kgen.maximum(kgen.minimum(x, a), -a) * a)
    every = np.arange(1 << 16, dtype=np.uint16).view(name)
    places = np.random.default_rng(0).integers(1 << 16, size=(1031, 2048))
    for a in (3.0, 0.37):
        x, expected = every[places], f(every, a).view(np.uint16)[places]
        assert_array_equal(f(x.T[::-2], a).view(np.uint16), expected.T[::-2])
        assert_array_equal(f(x, a, out=x).view(np.uint16), expected)


def test_a_huge_result_is_reused_only_once_it_is_freed():
    x = np.ones(9 << 20, np.float32)
    first, second = double(x), mix(x, 3.0)
    del second
    third = mix(x + 1, 5.0)
    assert (first == 2).all() and (third == 5).all()


def test_results_keep_the_order_in_memory_and_start_on_a_cache_line():
    x = np.ones((1000, 200), np.float32)
    assert double(x.T).flags.f_contiguous and double(np.broadcast_to(x[0], x.shape)).flags.c_contiguous
    result = double(x)
    assert result.flags.owndata and result.ctypes.data % 64 == 0
    result.resize(300_000, refcheck=False)
    assert result[:200_000].min() == 2 and result[200_000:].max() == 0


def test_only_freed_results_are_reused():
    x = np.ones(200_000, np.float32)
    kept = [mix(x * k, x)[::2] for k in range(80)]  # views, which keep the memory alive
    del kept[::2]
    fresh = [double(x) for _ in range(80)]
    assert all((array == 2).all() for array in fresh)
    assert all((array == 2 * i).all() for i, array in enumerate(kept))


@pytest.mark.parametrize("as_ufunc", [False, True])
@pytest.mark.parametrize(
    ("source", "destination"),
    [np.s_[:, :], np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[::-1, :], np.s_[::2, 1::2], np.s_[3:4, :]],
)
def test_overlapping_output(as_ufunc, source, destination):
    a = np.arange(2000, dtype=np.float32)
    expected = a.copy()
    expected[destination] = 2 * a[source]
    (double.ufunc if as_ufunc else double)(a[source], out=a[destination])
    assert_array_equal(a, expected)


def test_out_is_cast_and_checked():
    x = np.arange(3, dtype=np.float32)
    for out in (np.empty(3), np.empty(3, ">f4"), np.empty((2, 3), np.float32)):
        assert double(x, out=out) is out and (out == 2 * x).all()
    for out, error, cause in [
        (np.empty(3, int), TypeError, "cannot hold"),
        ([0.0] * 3, TypeError, "must be an array"),
        (np.empty(1, np.float32), ValueError, "shape"),
        (np.frombuffer(bytes(12), np.float32), ValueError, "read-only"),
        ((x, x), ValueError, "one array for each"),
    ]:
        with pytest.raises(error, match=cause):
            double(x, out=out)


def test_sums_are_accurate():
    dy = np.repeat(np.float32([1, 0.1]), 262_144)
    assert mix.vjp(dy, np.full_like(dy, 2), 1.0)[1] == np.float32(288358.4)


def test_an_empty_sum_is_zero():
    x = np.ones((0, 3), np.float32)
    dx, dy = mix.vjp(x, x, np.ones(3, np.float32))
    assert dx.shape == (0, 3)
    assert_array_equal(dy, np.zeros(3, np.float32), strict=True)


def test_broadcast_and_sliced_operands_are_not_copied():
    matrix = np.ones((512, 1024), np.float32)
    out = np.empty((512, 512), np.float32)
    for y in (matrix[:, 512:], matrix[0, :512], matrix[:, :1]):
        mix(matrix[:, :512], y, out=out)
        tracemalloc.start()
        mix(matrix[:, :512], y, out=out)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 2000


def test_more_than_2_to_the_31_elements():
    rows, row = (1 << 19) + 1, np.ones(1 << 12, np.float32)
    x = np.broadcast_to(2 * row, (rows, row.size))
    assert mix.vjp(x, 2 * row, row)[1].tolist() == [2 * rows] * row.size


def test_offsets_beyond_32_bits():
    with tempfile.TemporaryFile() as sparse:
        os.truncate(sparse.fileno(), 1 << 34)
        ends = np.frombuffer(mmap.mmap(sparse.fileno(), 0), np.float32)[:: (1 << 31) - 1]
        ends[:] = 1, 2, 3
        assert double(ends, out=ends).tolist() == [2, 4, 6]


def test_the_ufunc_is_real():
    x = np.arange(1, 41, dtype=np.float32) % 3
    assert isinstance(mix.ufunc, np.ufunc) and (mix.ufunc.nin, mix.ufunc.nout) == (2, 1)
    assert_array_equal(mix.ufunc.outer(x, x), reference(x[:, None], x), strict=True)
    assert_array_equal(double.ufunc(x, out=-x, where=x > 1), np.where(x > 1, 2 * x, -x))


def test_the_ufunc_reduces_in_order():
    x = np.random.default_rng(0).choice(np.float32([-1, 1]), (70, 40))
    model = np.frompyfunc(reference, 2, 1)
    for axis in (0, 1):
        assert_array_equal(mix.ufunc.reduce(x, axis), model.reduce(x, axis).astype(np.float32))
        assert_array_equal(mix.ufunc.accumulate(x, axis), model.accumulate(x, axis).astype(np.float32))


def test_no_floating_point_warning_comes_out():
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        for call in (mix, mix.ufunc):
            assert np.isnan(call(np.float32([np.inf]), np.float32([0]))).all()
