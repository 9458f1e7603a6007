"""A single system runs in a packed form of its kernel, with the bits that it has as one of many."""

import ctypes
import itertools

import numpy as np
import pytest

import kgen
from kgen.runtime.routine import packed_address
from kgen.runtime.target import runnable_target
from kgen.targets.records import AVX2, AVX512


def membrane(t, y):
    v, ca, *gates = y
    resting = [1 / (1 + kgen.exp((k * 7 - 40 - v) / (5 + k))) for k in range(len(gates))]
    current = sum(g * (v + 9 * k) for k, g in enumerate(gates)) + v / (kgen.exp(v / 25) - 1)
    pump = kgen.log(2 / ca) if v < -40 else kgen.sqrt(ca) * t
    return [-current, pump - ca, 3, v, *((r - g) * (1 + ca) for r, g in zip(resting, gates, strict=True))]


@pytest.mark.parametrize("target", [AVX512, AVX2], ids=str)
def test_one_system_has_the_bits_of_many(monkeypatch, target):
    try:
        runnable_target(target)
    except kgen.KgenError:
        pytest.skip(f"this CPU lacks {target}")
    monkeypatch.setenv("KGEN_TARGET", target.name)
    f, rng = kgen.activation(membrane, sizes={"y": 7}), np.random.default_rng(0)
    usual = np.array([rng.uniform(-90, 40, 300), *rng.uniform(0.01, 1, (6, 300))])
    near_rest = usual.copy()
    near_rest[2:] += f(0.5, usual)[4:] / (1 + usual[1]) * (1 - 1e-6)
    hard = usual.copy()
    for column, (row, value) in enumerate(
        itertools.product(range(7), [0, -1, 1e-310, 1e300, np.inf, np.nan])
    ):
        hard[row, column] = value
    for y in (usual, near_rest, hard):
        np.testing.assert_array_equal(np.transpose([f(0.5, each) for each in y.T]), f(0.5, y))

    flat = f.stack.flat
    address = packed_address(flat.request(flat.operands), "membrane")
    packed, out = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_void_p)(address), np.empty(9)

    def is_served(y):
        x = np.array([0.5, *y])
        pointers = x.ctypes.data + 8 * np.arange(8, dtype=np.uintp)
        return packed(pointers.ctypes.data, out.ctypes.data)

    assert np.mean([is_served(y) for y in usual.T]) > 0.9
    assert not all(map(is_served, hard.T))


def test_a_system_whose_check_always_fails_is_left_to_its_kernel():
    """A constant that is no normal number fails the guard at every input."""

    def rates(t, y):
        u, v, w = y
        return [kgen.exp(u * v) * 1e-310, kgen.log(w) / t, kgen.exp(u * t) - v]

    f, y = kgen.activation(rates, sizes={"y": 3}), np.array([[0.5, 20.0], [3.0, 30.0], [2.0, 0.25]])
    np.testing.assert_array_equal(np.transpose([f(0.5, each) for each in y.T]), f(0.5, y))
    assert f(0.5, y[:, 1])[0] == pytest.approx(np.exp(600) * 1e-310, rel=1e-9, abs=0)
