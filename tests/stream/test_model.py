"""Blocks, state, and the odd things that hosts send."""

import copy
import pickle

import numpy as np
import pytest
from stream_models import conv, dense, every_edge, exact, gru, lstm, signal

from kgen import KgenError, activations
from kgen.runtime import compiler
from kgen.stream import LSTM, Conv1d, Dense, Model

AMP = [lstm(1, 20), dense(20, 1)]
PEDAL = [gru(2, 8), dense(8, 1)]
FILTER = [conv(1, 3, 2, dilation=90), activations.relu, conv(3, 1, 3)]
X = signal(200, 1)[:, 0]


def test_shapes():
    assert Model(AMP).process(X).shape == (200,)
    assert Model(AMP).process(X[:, None]).shape == (200, 1)
    assert Model(AMP).process(X[:0]).shape == (0,)
    assert Model([dense(1, 3)]).process(X).shape == (200, 3)
    assert Model(PEDAL).process(signal(5, 2)).shape == (5, 1)


def unaligned(x):
    moved = np.frombuffer(bytearray(x.nbytes + 1), np.float32, offset=1)
    moved[:] = x
    return moved


FORMS = {
    "float64": lambda x: x.astype(np.float64),
    "big-endian": lambda x: x.astype(">f4"),
    "strided": lambda x: np.repeat(x, 2)[::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "unaligned": unaligned,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_array_serves_as_input_and_output(form):
    want, out = Model(AMP).process(X), form(np.zeros_like(X))
    assert Model(AMP).process(form(X), out=out) is out
    np.testing.assert_array_equal(out, want)
    np.testing.assert_array_equal(Model(AMP).process(form(X).tolist()), want)


@pytest.mark.parametrize("shift", [-40, -1, 0, 1, 40])
@pytest.mark.parametrize("layers", [AMP, PEDAL, [dense(1, 3)], [dense(16, 16)]], ids=repr)
def test_the_output_may_overlap_the_input(layers, shift):
    model = Model(layers, skip=True)
    x, memory = signal(100, model.inputs), np.zeros(2000, np.float32)
    given, out = memory[50:][: x.size].reshape(x.shape), memory[50 + shift :][: 100 * model.outputs]
    given[:] = x
    want = copy.copy(model).process(x)
    np.testing.assert_array_equal(model.process(given, out=out.reshape(100, -1)), want)


def test_a_long_block_in_place_with_one_output_fewer():
    """It runs in pieces, and the second one's outputs reach into its inputs."""
    model, x = Model([dense(513, 512)]), signal(1100, 513)
    want = model.process(x)
    np.testing.assert_array_equal(model.process(x, out=x.ravel()[: want.size].reshape(want.shape)), want)


@pytest.mark.parametrize(
    ("x", "out", "error", "message"),
    [
        (np.zeros((5, 2), np.float32), None, ValueError, r"takes shape \(samples, 1\), not \(5, 2\)"),
        (np.float32(1), None, ValueError, r"not \(\)"),
        (np.zeros((1, 5, 1), np.float32), None, ValueError, r"not \(1, 5, 1\)"),
        (X + 0j, None, TypeError, "real numbers"),
        (X, np.zeros(199, np.float32), ValueError, r"out has shape \(199,\)"),
        (X, np.zeros(200, int), TypeError, "array of floats"),
        (X, [0.0] * 200, TypeError, "array of floats"),
        (X, np.frombuffer(bytes(800), np.float32), ValueError, "read-only"),
    ],
)
def test_a_refused_call_leaves_the_state_alone(x, out, error, message):
    model = Model(AMP)
    with pytest.raises(error, match=message):
        model.process(x, out)
    np.testing.assert_array_equal(model.process(X), Model(AMP).process(X))


@pytest.mark.parametrize("layers", [AMP, PEDAL, FILTER, [dense(16, 16)]], ids=repr)
def test_samples_that_are_not_finite_are_read_as_zero(layers):
    model = Model(layers, skip=True)
    clean = signal(70, model.inputs)
    clean[[3, 40, 69], -1] = 0
    dirty = clean.copy()
    dirty[[3, 40, 69], -1] = np.nan, np.inf, -np.inf
    np.testing.assert_array_equal(copy.copy(model).process(dirty), model.process(clean))


@pytest.mark.parametrize("inputs", [1, 5, 16])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_a_long_block_is_checked_at_every_place(inputs, bad):
    """A model without state reads plain input where it lies."""
    model, clean = Model([dense(inputs, 16)]), signal(160, inputs)
    for place in range(0, clean.size, 7):
        dirty = clean.copy()
        dirty.flat[place], clean.flat[place] = bad, 0
        np.testing.assert_array_equal(model.process(dirty), model.process(clean))


def test_huge_samples_do_not_ruin_the_state():
    layers = [Dense([[4], [-4]]), *PEDAL]
    x = np.concatenate([[3e38, -3e38], X])
    np.testing.assert_allclose(Model(layers).process(x), exact(layers, x[:, None])[:, 0], atol=1e-6)


@pytest.mark.parametrize("layers", [AMP, PEDAL, [dense(1, 3)], [dense(16, 16)]], ids=repr)
def test_skip_and_gains(layers):
    model = Model(layers, skip=True, input_gain=0.5, output_gain=3)
    x = signal(70, model.inputs)
    scaled = x * np.array([0.5, *[1] * (model.inputs - 1)])
    want = 3 * (exact(layers, scaled) + scaled[:, : model.outputs])
    np.testing.assert_allclose(model.process(x), want, atol=3e-6)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize(("layers", "ratio"), [(AMP, 2.5), (every_edge(), 3)], ids=["cell", "edges"])
def test_a_copy_goes_on_by_itself(clone, layers, ratio):
    model = Model(layers, output_gain=2, sample_rate=10, name="amp", metadata={"loudness": -9})
    x = signal(333, model.inputs)
    model.set_sample_rate(10 * ratio)
    model.process(x)
    model.notes = "mine"
    twin = clone(model)
    assert twin.notes == "mine"
    assert (repr(twin), twin.sample_rate, twin.metadata) == (repr(model), 10, {"loudness": -9})
    np.testing.assert_array_equal(twin.process(x), model.process(x))


def test_convolutions_give_a_finite_output_for_any_input():
    loud = [Conv1d(1e12 * FILTER[0].weight, dilation=90), FILTER[1], Conv1d(1e12 * FILTER[2].weight)]
    y = Model(loud).process(np.concatenate([[3e38, -3e38], X]))
    assert np.isfinite(y).all()
    np.testing.assert_array_equal(y[100:], Model(loud).process(X)[98:])


def test_a_pickle_carries_its_state_to_another_target(monkeypatch):
    model = Model(AMP)
    model.process(X)
    saved = pickle.dumps(model)
    monkeypatch.setenv("KGEN_TARGET", "portable")
    np.testing.assert_allclose(pickle.loads(saved).process(X), model.process(X), atol=1e-6)


def test_other_weights_need_no_compiler(monkeypatch):
    Model(AMP).process(X)
    monkeypatch.delattr(compiler, "build")
    layers = [lstm(1, 20, seed=1), dense(20, 1, seed=1)]
    np.testing.assert_allclose(Model(layers).process(X), exact(layers, X[:, None])[:, 0], atol=1e-6)


def slow_amp(forget_bias):
    """Its state creeps towards a level, over about exp(forget_bias) samples."""
    bias = np.repeat([-forget_bias, forget_bias, 1, 0], 20)
    return Model([LSTM(np.zeros((80, 1)), np.zeros((80, 20)), bias), Dense(np.full((1, 20), 0.1))])


def test_settle_runs_until_the_thump_has_gone():
    model, silence = slow_amp(8), np.zeros(20_000)
    thump = model.process(silence)
    assert thump[-1] - thump[2048] > 0.1
    model.reset()
    assert model.settle()
    assert np.ptp(model.process(silence)) < 1e-5
    model.reset()
    np.testing.assert_array_equal(model.process(silence), thump)


@pytest.mark.parametrize("ratio", [1, 3])
def test_settle_fills_the_histories_as_silence_would(ratio):
    model = Model(FILTER)
    model.set_sample_rate(ratio, 1)
    model.process(X)
    patient = copy.copy(model)
    patient.process(np.zeros(model.receptive_field * ratio))
    assert model.settle() and model.receptive_field == 93
    np.testing.assert_array_equal(model.process(X), patient.process(X))


def test_settle_reaches_a_cell_between_histories():
    model = Model(every_edge())
    assert model.settle(0.5)
    assert np.ptp(model.process(np.tile([0, 0.5], (400, 1))), axis=0).max() < 1e-6


def test_settle_says_when_it_gives_up():
    assert not slow_amp(13).settle()


def test_settle_holds_the_knobs():
    model, x = Model(PEDAL), np.tile([0, 0.8], (100, 1))
    assert model.settle(0.8)
    assert np.ptp(model.process(x)) < 1e-6 < np.ptp(model.process(0 * x))
    with pytest.raises(ValueError, match="1 inputs after the first, not 2"):
        model.settle(1, 2)


def test_silence_leaves_no_subnormal_state_and_the_process_as_found():
    cell = AMP[0]
    model = Model([LSTM(cell.weight_ih, cell.weight_hh), Dense(np.full((1, 20), 2.0**100))])
    tail = model.process(np.concatenate([X, np.zeros(1000)]))
    assert tail[200] != 0 and not tail[-100:].any()
    assert np.float32(2.0**-126) / np.float32(4) > 0


@pytest.mark.parametrize("ratio", [1, 48 / 44.1, 2, 2.5, 15.5, 16])
@pytest.mark.parametrize("layers", [AMP, PEDAL], ids=repr)
def test_a_faster_host_delays_the_state(layers, ratio):
    model = Model(layers, sample_rate=44_100)
    model.set_sample_rate(44_100 * ratio)
    x = signal(120, model.inputs)
    y = model.process(x)
    np.testing.assert_allclose(y, exact(layers, x, delay=ratio), atol=1e-6)
    model.reset()
    np.testing.assert_array_equal(np.concatenate([model.process(part) for part in np.split(x, [1, 40])]), y)


def test_twice_the_rate_gives_the_same_sound():
    model = Model(AMP)
    model.set_sample_rate(96_000, 48_000)
    np.testing.assert_array_equal(model.process(np.repeat(X, 2))[::2], Model(AMP).process(X))


@pytest.mark.parametrize("ratio", [2, 3, 16])
def test_a_whole_multiple_of_the_rate_stretches_the_dilations(ratio):
    model, x = Model(every_edge()), signal(2500, 2)
    model.set_sample_rate(ratio * 44_100, 44_100)
    np.testing.assert_allclose(model.process(x), exact(every_edge(), x, delay=ratio), atol=2e-6)


@pytest.mark.parametrize(("layers", "ratio"), [(AMP, 2.5), (FILTER, 2)], ids=["cell", "filter"])
def test_setting_the_same_rate_again_changes_nothing(layers, ratio):
    once, always = Model(layers), Model(layers)
    once.set_sample_rate(ratio, 1)
    blocks = [always.set_sample_rate(ratio, 1) or always.process(block) for block in np.split(X, 10)]
    np.testing.assert_array_equal(np.concatenate(blocks), once.process(X))


def test_convolutions_refuse_other_ratios():
    model = Model(FILTER, sample_rate=44_100)
    with pytest.raises(KgenError, match=r"a whole multiple, from 1 to 16 .* 1\.088 times 44100 Hz. Resample"):
        model.set_sample_rate(48_000)
    np.testing.assert_array_equal(model.process(X), Model(FILTER).process(X))


@pytest.mark.parametrize(("layers", "rate"), [(AMP, 192_000), (FILTER, 88_200)], ids=["cell", "filter"])
def test_a_change_of_rate_makes_no_click(layers, rate):
    model = Model(layers)
    model.settle()
    level = model.process([0])
    model.set_sample_rate(rate, 44_100)
    assert abs(model.process(np.zeros(50)) - level).max() < 1e-6


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ((44_100, 48_000), "44100 Hz is 0.9187 times 48000 Hz"),
        ((17, 1), "from 1 to 16 times"),
        ((np.nan, 1), "host_rate must be a positive number"),
        ((48_000,), "does not say at which rate it was trained"),
    ],
)
def test_rates_that_cannot_be_corrected(rates, message):
    with pytest.raises(KgenError, match=message):
        Model(AMP).set_sample_rate(*rates)
