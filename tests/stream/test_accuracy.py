"""Trained cells amplify the error of their activations, above all the part that repeats at every step."""

import numpy as np
import pytest
from stream_models import dense, exact, lstm

from kgen import activations
from kgen.ir.evaluate import evaluate
from kgen.runtime.lowering import lowered
from kgen.runtime.target import runnable_targets
from kgen.stream import LSTM, Model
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
