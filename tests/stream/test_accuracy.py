"""Trained cells amplify the error of their activations, above all the part that repeats at every step."""

import numpy as np
import pytest
from stream_models import dense, exact, gru, lstm, signal

from kgen import activations
from kgen.ir.evaluate import evaluate
from kgen.runtime.lowering import lowered
from kgen.runtime.target import runnable_targets
from kgen.stream import LSTM, Model
from kgen.stream.layers.gates import SATURATED, WeightedTanh
from kgen.targets.records import TARGETS


def residual(**functions):
    """In dB, of a cell that remembers for hundreds of samples."""
    cell = lstm(1, 20)
    arrays = 3 * cell.weight_ih, cell.weight_hh / 2, cell.bias_ih + np.repeat([-3, 5, 0, 0], 20)
    x = 0.3 * np.sin(np.arange(3000) / 40)[:, None].astype(np.float32)
    want = exact([LSTM(*arrays), dense(20, 1)], x)
    got = Model([LSTM(*arrays, **functions), dense(20, 1)]).process(x)
    return 10 * np.log10(((got - want) ** 2).sum() / (want**2).sum())


@pytest.mark.parametrize("target", runnable_targets(), ids=str)
def test_a_long_memory_stays_accurate(target, monkeypatch):
    monkeypatch.setenv("KGEN_TARGET", target.name)
    assert residual() < -120


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
@pytest.mark.parametrize("units", [4, 256], ids=["latency", "throughput"])
def test_a_weighted_tanh_keeps_its_digits_and_saturates(target, units):
    kernel = WeightedTanh(cell=(4, 1, units)).kernel(target)
    size = np.geomspace(1e-20, SATURATED, 200_000, dtype=np.float32)

    def weighted(gain, offset):
        operands = {"size": size, "gain": np.full_like(size, gain), "offset": np.full_like(size, offset)}
        return evaluate(kernel.outputs, operands, target)[0]

    want, gates = np.tanh(size.astype(float)), np.array([weighted(0.5, 0.5), weighted(-0.5, 0.5)])
    np.testing.assert_allclose(weighted(-0.7, 0), np.float32(-0.7) * want, rtol=5 * 2.0**-24)
    np.testing.assert_allclose(gates, [0.5 + want / 2, 0.5 - want / 2], rtol=0, atol=3 * 2.0**-24)
    assert gates.max() == gates[0, -1] == 1 and abs(gates[1, -1]) < 2.0**-26


@pytest.mark.parametrize("cell", [lstm(1, 20), gru(1, 70)], ids=repr)
def test_saturated_gates_give_the_exact_result(cell):
    layers = [type(cell)(1e4 * cell.weight_ih, cell.weight_hh, cell.bias_ih), dense(cell.outputs, 1)]
    x = np.sign(signal(200, 1)) * np.geomspace(1, 1e12, 200, dtype=np.float32)[:, None]
    np.testing.assert_allclose(Model(layers).process(x), exact(layers, x), atol=1e-6)


def test_that_a_loose_gate_would_show():
    assert residual(gate=activations.sigmoid.approximate(1e-4)) > -120


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
@pytest.mark.parametrize(
    ("f", "low"), [(activations.tanh, -1), (activations.sigmoid, 0)], ids=["tanh", "sigmoid"]
)
def test_gates_stay_in_range(f, low, target):
    kernel, _ = lowered(f.request(target=target, latency=True))
    x = np.linspace(-20, 20, 320_000, dtype=np.float32)
    (y,) = evaluate(kernel.outputs, {"x": x}, target)
    assert y.min() >= low and y.max() <= 1
    assert abs(y - exact([f], x)).max() <= 4 * 2.0**-24
