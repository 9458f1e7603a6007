"""Neural Amp Modeler files."""

import copy
import json
import random

import numpy as np
import pytest
from nam_files import FUNCTIONS, array, played, wavenet
from stream_models import dense, exact, lstm, signal

from kgen import KgenError
from kgen.stream import Elementwise, load

X = signal(300, 1)
SMALL = wavenet(array(1, 2, 1, [1]))


@pytest.fixture
def loaded(tmp_path):
    def save_and_load(document, **options):
        (path := tmp_path / "amp.nam").write_text(json.dumps(document), "utf-8")
        return load(path, **options)

    return save_and_load


def test_the_older_layout_with_two_arrays(loaded):
    document = wavenet(array(1, 5, 3), array(5, 3, 1, gated=True, head_bias=True))
    model = loaded(document)
    assert (model.sample_rate, model.metadata, model.receptive_field) == (48_000, {}, 161)
    np.testing.assert_allclose(model.process(X), played(document, X), atol=3e-6)


def test_the_newer_layout_with_a_list_for_each_option(loaded):
    functions = [
        {"type": "LeakyReLU", "negative_slope": 0.2},
        {"type": "PReLU", "negative_slopes": [0.5, -1]},
        {"type": "LeakyHardtanh", "min_val": -0.2, "max_val": 0.3, "max_slope": 2},
    ]
    options = {
        "bottleneck": 2,
        "kernel_sizes": [6, 1, 2],
        "activation": functions,
        "gating_mode": ["none", "gated", "none"],
        "secondary_activation": [None, "ReLU", None],
        "head": {"out_channels": 1, "kernel_size": 16, "bias": True},
        "conv_pre_film": {"active": False, "shift": True, "groups": 1},
        "layer1x1": {"active": True, "groups": 1},
        "groups_input": 1,
    }
    document = wavenet(array(1, 3, 1, **options))
    np.testing.assert_allclose(loaded(document).process(X), played(document, X), atol=3e-6)


@pytest.mark.parametrize("name", sorted({"Fasttanh", *FUNCTIONS} - {"LeakyReLU", "PReLU", "LeakyHardtanh"}))
def test_activations_by_name(loaded, name):
    """Through SymPy, which spares a kernel for each."""
    layers = loaded(with_array(activation=name)).layers
    (formula,) = [layer.activation.expr for layer in layers if isinstance(layer, Elementwise)]
    defaults = {"min_val": -1, "max_val": 1}
    x = np.linspace(-4.1, 4.1, 11)
    got = [float(formula.subs({s: defaults.get(s.name, point) for s in formula.free_symbols})) for point in x]
    np.testing.assert_allclose(got, FUNCTIONS.get(name, np.tanh)(x), atol=1e-9 if name in FUNCTIONS else 5e-4)


def test_an_lstm_starts_from_its_stored_state(loaded):
    states = np.random.default_rng(0).uniform(-1, 1, (2, 2, 3))
    cells, head = [lstm(1, 3, initial_state=states[0]), lstm(3, 3, initial_state=states[1])], dense(3, 1)
    arrays = [[np.hstack([c.weight_ih, c.weight_hh]), c.bias_ih + c.bias_hh, c.initial_state] for c in cells]
    weights = np.concatenate([*arrays[0], *arrays[1], head.weight, head.bias], axis=None).tolist()
    config = {"input_size": 1, "hidden_size": 3, "num_layers": 2}
    model = loaded({"version": "0.5.0", "architecture": "LSTM", "config": config, "weights": weights})
    np.testing.assert_allclose(model.process(X), exact([*cells, head], X), atol=1e-6)
    model.set_sample_rate(120_000)
    model.reset()
    np.testing.assert_allclose(model.process(X), exact([*cells, head], X, delay=2.5), atol=1e-6)


def container(*models, **extras):
    submodels = [{"max_value": limit, "model": model} for limit, model in models]
    config = {"submodels": submodels}
    return {
        "version": "0.7.0",
        "architecture": "SlimmableContainer",
        "config": config,
        "weights": [],
        **extras,
    }


@pytest.mark.parametrize(("size", "loudness"), [(0, -1), (0.49, -1), (0.5, -2), (1, -2)])
def test_a_container_gives_the_model_of_a_size_with_its_levels(loaded, size, loudness):
    models = {
        level: wavenet(array(1, -level, 1), metadata={"loudness": level, "input_level_dbu": None})
        for level in (-1, -2)
    }
    notes = {"loudness": -2, "input_level_dbu": 12.5}
    model = loaded(
        container((0.5, models[-1]), (1, models[-2]), metadata=notes, sample_rate=44_100), size=size
    )
    assert (model.metadata, model.sample_rate) == ({"loudness": loudness, "input_level_dbu": 12.5}, 44_100)
    np.testing.assert_array_equal(model.weights, loaded(models[loudness]).weights)


def with_array(**changes):
    return SMALL | {"config": {"layers": [SMALL["config"]["layers"][0] | changes]}}


REFUSALS = [
    (SMALL | {"weights": SMALL["weights"][1:]}, "26 weights, and a WaveNet .* 2 channels needs 27"),
    (SMALL | {"weights": [*SMALL["weights"], 0]}, "28 weights.* needs 27"),
    (SMALL | {"weights": [np.nan] * 27}, r"weights\[0\] is nan"),
    (SMALL | {"version": "0.4.0"}, "version is '0.4.0'"),
    (SMALL | {"architecture": "ConvNet"}, "architecture 'ConvNet' is not supported"),
    (
        SMALL | {"config": SMALL["config"] | {"condition_dsp": SMALL}},
        "'condition_dsp', which is not supported",
    ),
    (with_array(channels=10**6), "27 weights.* needs 4,000,005,000,001"),
    (with_array(dilations=[10**6]), "receptive field is 2,000,001 samples, and the limit is 262,144"),
    (with_array(input_size=2), "layer array 0: its 'input_size' is 2, but it is given 1"),
    (with_array(kernel_sizes=[3, 3]), "'kernel_sizes' has 2 entries for 1 dilations"),
    (with_array(activation="Mish"), "activation 'Mish' is not one of Tanh"),
    (with_array(activation={"type": "PReLU", "negative_slopes": [1, 2, 3]}), "3 values for 2 channels"),
    (with_array(gating_mode="blended"), "gating_mode 'blended' is not supported"),
    (with_array(conv_post_film={"active": True}), "FiLM, 'conv_post_film'"),
    (with_array(head1x1={"active": True}), "'head1x1'"),
    (with_array(layer1x1={"active": False}), "'layer1x1'"),
    (with_array(groups_input=2), "'groups_input': 2"),
    (
        SMALL | {"config": {"layers": [array(1, 2, 3), array(2, 2, 1)]}},
        "2 outputs, but the head before it has 3",
    ),
    (container((1, with_array(dilations=[]))), "submodel 0: layer array 0: it has no 'dilations'"),
    (container(), "no submodels"),
]


@pytest.mark.parametrize(("document", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_a_refusal_names_the_file_and_the_cause(loaded, document, message):
    with pytest.raises(KgenError, match=f"amp.nam: .*{message}"):
        loaded(document)


@pytest.mark.filterwarnings("error")
def test_a_mangled_file_is_refused_or_gives_a_sound_model(loaded):
    generator, refused = random.Random(0), 0
    odd = [None, True, 0, -1, 2, 1.5, 1e300, np.inf, "", "3", "gated", [], [[]], [1], [None], {}, {"type": 1}]
    options = {"gating_mode": "none", "head": {"out_channels": 1, "kernel_size": 2, "bias": True}}
    whole = container((1, wavenet(array(1, 2, 1, [1], **options), sample_rate=1, metadata={"name": "a"})))
    for _ in range(600):
        inner = document = copy.deepcopy(whole)
        while True:
            key = generator.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
            nested = [k for k in ("config", "model", "layers") if isinstance(inner, dict) and k in inner]
            key = nested[0] if nested and generator.random() < 0.7 else key
            if not (isinstance(inner[key], dict | list) and inner[key]) or generator.random() < 0.05:
                break
            inner = inner[key]
        inner[key] = generator.choice(odd)
        try:
            assert np.isfinite(loaded(document).weights).all()
        except KgenError as error:
            refused += 1
            assert "amp.nam" in str(error)
    assert 300 < refused < 600
