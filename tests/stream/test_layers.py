"""Every layer against float64, on each target that this CPU runs."""

import numpy as np
import pytest
from stream_models import conv, dense, every_edge, every_kind, exact, gru, lstm, signal

from kgen import KgenError, activation, activations, sqrt
from kgen.runtime.target import runnable_targets
from kgen.stream import (
    GRU,
    LSTM,
    Add,
    BatchNorm,
    Conv1d,
    Dense,
    Elementwise,
    Gated,
    Model,
    PReLU,
    Recall,
    Save,
    Softmax,
)


@pytest.fixture(params=runnable_targets(), ids=str)
def target(request, monkeypatch):
    monkeypatch.setenv("KGEN_TARGET", request.param.name)


def check(layers, tolerance=1e-6):
    """The right values, and the same bits however the signal is cut."""
    model = Model(layers)
    x = signal(450, model.inputs)
    y = model.process(x)
    np.testing.assert_allclose(y, exact(layers, x), atol=tolerance, rtol=tolerance)
    model.reset()
    pieces = [model.process(block) for block in np.split(x, [0, 1, 2, 5, 12, 45, 46, 113, 129, 161, 300])]
    np.testing.assert_array_equal(np.concatenate(pieces), y)


def test_every_kind_of_layer(target):
    check(every_kind())


def test_every_kind_of_edge(target):
    check(every_edge(), tolerance=2e-6)


def test_edges_without_a_convolution():
    first = [dense(3, 16), activations.relu, Save("a"), dense(16, 16), Save("b"), activations.relu, Add("b")]
    check([*first, Add("a"), Save("a"), Add("a"), dense(16, 3), Add("input")], tolerance=4e-6)


def test_convolutions_that_share_a_history_or_keep_their_channels_apart():
    branches = [conv(4, 4, 5, groups=4), Save("a"), Recall("input"), conv(4, 4, 2, dilation=64), Add("a")]
    check([*branches, Elementwise(activations.swiglu), PReLU([0.1, -2]), conv(2, 16, 1)], tolerance=2e-6)


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [([conv(4, 4, 3)], [], 1), ([], [dense(4, 2)], 1), ([], [gru(4, 2)], 1), ([], [conv(4, 4, 3)], 2)],
    ids=repr,
)
def test_batch_normalization_is_folded_where_that_changes_nothing(before, after, kept):
    mean, variance, weight, bias = np.random.default_rng(0).uniform(0.5, 2, (4, 4))
    model, x = Model([*before, BatchNorm(mean, variance, weight, bias, eps=0.1), *after]), signal(20, 4)
    want = exact(after, (exact(before, x) - mean) / np.sqrt(variance + 0.1) * weight + bias)
    assert len(model.layers) == kept
    np.testing.assert_allclose(model.process(x) if kept > 1 else exact(model.layers, x), want, atol=2e-6)


def test_a_layer_cannot_change_under_its_model():
    model = Model([Dense([[2]]), PReLU(0.5)])
    with pytest.raises(AttributeError, match="weight cannot change"):
        model.layers[0].weight = np.full((1, 1), 3, np.float32)
    with pytest.raises(TypeError):
        model.layers[1].parameters["negative_slope"] = np.ones(1)
    assert model.weights[:3].tolist() == [2, 0, 0.5]


def test_each_way_that_gates_share_vectors(target):
    check([lstm(1, 2), gru(2, 2), lstm(2, 5), gru(5, 12), lstm(12, 12), gru(12, 1)])


def test_whole_vectors_are_written_straight_to_the_output(target):
    check(
        [dense(18, 7), dense(7, 16), dense(16, 16), activations.tanh, dense(16, 80), Softmax(log=True)],
        tolerance=2e-6,
    )


def test_512_hidden_units():
    check([lstm(1, 512), gru(512, 512), dense(512, 1)], tolerance=2e-6)


def test_activations_inside_cells():
    functions = {"activation": activations.softsign, "gate": activations.hardsigmoid}
    check([lstm(1, 6, **functions), gru(6, 3, **functions)])


def test_lanes_beyond_a_layer_leave_no_trace():
    """They hold sums of 0, of which this activation makes NaN."""
    model = Model(
        [Dense(np.ones((3, 1)), [4, 5, 6]), activation(lambda x: sqrt(x - 2)), Dense(np.ones((1, 3)))]
    )
    x = signal(40, 1)
    np.testing.assert_allclose(model.process(x), np.sqrt(x + np.array([2, 3, 4])).sum(1, keepdims=True), 1e-6)


def test_a_softmax_does_not_overflow():
    got = Model([Softmax()], inputs=3).process([[1e4, 1e4, -1e4], [-1e30, -2e30, -3e30]])
    np.testing.assert_array_equal(got, [[0.5, 0.5, 0], [1, 0, 0]])


def test_a_layer_keeps_a_copy_of_its_weights():
    weight = np.ones((1, 1), np.float32)
    layer = Dense(weight)
    weight[:] = 2
    assert layer.weight == 1 and not layer.weight.flags.writeable


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Dense(np.ones(3)), r"weight has shape \(3,\), and should have shape \(outputs, inputs\)"),
        (lambda: Dense(np.ones((0, 3))), r"weight has shape \(0, 3\)"),
        (lambda: Dense(np.ones((2, 3)), np.ones(3)), r"bias has shape \(3,\), and should have shape \(2,\)"),
        (lambda: Dense([[1, 1e39]]), r"weight\[0, 1\] is 1e\+39, which is not finite in float32"),
        (lambda: Dense([[1j]]), "should hold real numbers"),
        (lambda: LSTM(np.ones((6, 1)), np.ones((6, 2))), r"weight_hh has shape \(6, 2\), .* \(8, 2\)"),
        (lambda: GRU(np.ones((8, 1)), np.ones((6, 2))), r"weight_ih has shape \(8, 1\), .* \(6, inputs\)"),
        (lambda: GRU(np.ones((3075, 1)), np.ones((3075, 1025))), "1025 hidden units, and the limit is 1024"),
        (lambda: gru(1, 2, gate=np.tanh), "not a kgen activation"),
        (lambda: gru(1, 2, gate=activations.swiglu), r"needs the operands \(gate, up\)"),
        (lambda: Elementwise(activations.elu, beta=1), "no operand 'beta'"),
        (lambda: Model([]), "from 1 to 2048 layers, and this one has 0"),
        (lambda: Model([activations.tanh] * 2049), "this one has 2049"),
        (lambda: Model([dense(1, 4097)]), "4097 channels, and the limits are 1 and 4096"),
        (
            lambda: Model([dense(1, 4), gru(5, 2)]),
            r"layer 1, GRU\(5 -> 2\): it takes 5 inputs, but is given 4",
        ),
        (lambda: Model([dense(1, 4), "tanh"]), "layer 1: 'tanh' is not a layer"),
        (lambda: Model([dense(1, 3), Elementwise(activations.swiglu)]), "3 channels do not split"),
        (lambda: Model([dense(1, 3), Elementwise(activations.elu, alpha=[1, 2])]), "2 values for 3 channels"),
        (lambda: Conv1d(np.ones((3, 1, 2)), groups=2), "3 outputs do not split into 2 groups"),
        (lambda: Conv1d(np.ones((1, 1, 2)), dilation=1.5), "dilation must be a positive whole number"),
        (lambda: Model([conv(1, 1, 3, dilation=70_000)] * 2), "is 280,001 samples, and the limit is 262,144"),
        (lambda: Model([conv(99, 1, 2, dilation=200_000)]), "needs 1,26.* bytes.*lower `max_ratio`"),
        (lambda: Model([dense(1, 2), Add("input")]), "given 2 channels, but 'input' has 1"),
        (lambda: Model([dense(1, 2), Recall("x")]), "layer 1: no signal has been saved as 'x'"),
        (lambda: Model([dense(1, 2), Recall("input")]), "cannot end in a Recall"),
        (lambda: Model([dense(1, 3), Gated()]), "3 channels do not split into halves"),
        (lambda: Model([dense(1, 3), BatchNorm([0, 0], [1, 1])]), "layer 1.*2 values for 3 channels"),
        (lambda: BatchNorm([0, 0], [1, -1]), r"variance\[1\] \+ eps is -0.99"),
        (lambda: Model([Softmax()]), "Give the model `inputs`"),
        (lambda: Model([dense(2, 3)], skip=True), "cannot add 2 inputs to 3 outputs"),
        (lambda: Model([dense(1, 1)], input_gain=np.nan), "input_gain is nan"),
        (lambda: Model([dense(1, 1)], sample_rate=0), "positive number of Hz"),
    ],
)
def test_what_is_refused(build, message):
    with pytest.raises(KgenError, match=message):
        build()
