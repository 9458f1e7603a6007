"""Pickles of earlier versions open whole."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from stream_models import dense, exact, gru, lstm, signal

from kgen import KgenError, activations
from kgen.stream import Dense, Elementwise, Model, Softmax

# What `used` is made of. It was pickled after 37 samples, at 2.5 times its rate.
LAYERS = [
    lstm(2, 3),
    gru(3, 2, activation=activations.softsign, gate=activations.hardsigmoid),
    dense(2, 6),
    Elementwise(activations.swiglu),
    Elementwise(activations.leaky_relu, negative_slope=[0.1, 0.2, 0.3]),
    Softmax(),
    dense(3, 2),
    activations.tanh,
    Softmax(log=True),
]


@pytest.fixture
def saved():
    return pickle.loads(Path(__file__).with_name("saved_in_format_1.pickle").read_bytes())


def test_a_model_goes_on_from_its_state(saved):
    model, x = saved["used"], signal(60, 2)
    scaled = x * np.array([0.5, 1])
    want = 2 * (exact(LAYERS, scaled, delay=2.5) + scaled)
    assert (model.name, model.sample_rate) == ("amp", 48_000)
    np.testing.assert_allclose(model.process(x[37:]), want[37:], atol=1e-6, rtol=0)
    model.reset()
    assert abs(model.process(x[37:]) - want[37:]).max() > 1e-4  # so the state mattered


def test_models_without_state_and_lone_layers(saved):
    np.testing.assert_array_equal(saved["unused"].weights, Model([dense(20, 1)]).weights)
    np.testing.assert_allclose(saved["stateless"].process([[1, 1, 1]]), [[1 / 3] * 3], 1e-6)
    assert [each.activation.name for each in saved["from_torch"].layers[1:3]] == ["glu", "negative"]
    layer = saved["layer"]
    assert type(layer) is Dense and not layer.weight.flags.writeable
    np.testing.assert_array_equal(layer.weight, dense(2, 3).weight)


def test_a_later_format_is_refused():
    with pytest.raises(KgenError, match="format 3, and this kgen reads up to 2"):
        Model.__new__(Model).__setstate__({"format": 3})
