"""Model files, written here in each format's own layout."""

import codecs
import json
import random

import numpy as np
import pytest
from stream_models import conv, dense, exact, gru, lstm, signal

from kgen import KgenError, activations
from kgen.stream import Model, Softmax, load

CELL, HEAD = lstm(1, 20), dense(20, 1)


def layer(kind, size, arrays=(), activation=""):
    weights = [array.tolist() for array in arrays]
    return {"type": kind, "activation": activation, "shape": [None, None, size], "weights": weights}


def keras(cell=CELL, head=HEAD, **extras):
    if cell.gates == 4:
        first = layer("lstm", cell.outputs, [cell.weight_ih.T, cell.weight_hh.T, cell.bias_ih + cell.bias_hh])
    else:
        update_first = np.arange(3 * cell.outputs).reshape(3, -1)[[1, 0, 2]].ravel()
        arrays = cell.weight_ih.T, cell.weight_hh.T, np.array([cell.bias_ih, cell.bias_hh])
        first = layer("gru", cell.outputs, [array[:, update_first] for array in arrays], "tanh")
    layers = [first, layer("dense", head.outputs, [head.weight.T, head.bias])]
    return {"in_shape": [None, None, cell.inputs], "layers": layers, **extras}


def guitarml(cells=(CELL,), head=HEAD):
    weights = {"lin.weight": head.weight.tolist(), "lin.bias": head.bias.tolist()}
    for index, cell in enumerate(cells):
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
            weights[f"rec.{name}_l{index}"] = getattr(cell, name).tolist()
    sizes = {
        "input_size": cells[0].inputs,
        "hidden_size": head.inputs,
        "num_layers": len(cells),
        "output_size": 1,
    }
    return {"model_data": {"unit_type": type(cells[0]).__name__, "skip": 1, **sizes}, "state_dict": weights}


@pytest.fixture
def loaded(tmp_path):
    def save_and_load(content, **options):
        path = tmp_path / "my amp.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return load(path, **options)

    return save_and_load


def test_rtneural_lstm(loaded):
    model, x = loaded(keras()), signal(50, 1)
    assert (model.name, model.sample_rate) == ("my amp", None)
    np.testing.assert_allclose(model.process(x), exact([CELL, HEAD], x), atol=1e-6)


@pytest.mark.parametrize("rate", [{"samplerate": "48000"}, {"metadata": {"samplerate": 48000}}])
def test_aida_x_gru_with_a_knob(loaded, rate):
    layers, x = [gru(2, 8), dense(8, 1)], signal(50, 2)
    model = loaded(keras(*layers, in_skip=1, in_gain=-20, out_gain=20.0, **rate))
    scaled = x * np.array([0.1, 1])
    np.testing.assert_allclose(model.process(x), 10 * (exact(layers, scaled) + scaled[:, :1]), atol=1e-5)
    assert model.sample_rate == 48_000


@pytest.mark.parametrize("cells", [[CELL], [gru(2, 20), gru(20, 20, seed=1)]], ids=["lstm", "stacked gru"])
def test_guitarml(loaded, cells):
    model, want = loaded(guitarml(cells), sample_rate=44_100), Model([*cells, HEAD], skip=True)
    assert repr(model.layers) == repr(want.layers) and model.sample_rate == 44_100
    np.testing.assert_array_equal(model.weights, want.weights)


def test_activations_overrides_and_a_missing_bias(loaded):
    document = keras()
    document["layers"] += [
        layer("time-distributed-dense", 2, [np.ones((1, 2))], "elu"),
        layer("activation", 2, activation="softmax"),
        layer("activation", 2),
    ]
    overrides = {0: activations.softsign, 1: activations.gelu, 4: activations.mish}
    cell, _, gelu, unbiased, elu, softmax, mish = loaded(document, activations=overrides).layers
    assert [each.activation.name for each in (cell, gelu, elu, mish)] == ["softsign", "gelu", "elu", "mish"]
    assert softmax == Softmax() and not unbiased.bias.any()
    with pytest.raises(KgenError, match="no layer 2 to give an activation to"):
        loaded(keras(), activations={2: activations.gelu})


@pytest.mark.parametrize("cell", [CELL, gru(1, 20)], ids=repr)
def test_a_cell_has_the_activation_that_it_is_marked_with(loaded, cell):
    for name, want in [("relu", "relu"), ("", "tanh"), ("linear", "linear")]:
        document = changed(keras(cell), "layers", 0, "activation", to=name)
        assert loaded(document).layers[0].activation.name == want


def test_rtneural_convolution_normalization_and_prelu(loaded):
    wide, x = conv(2, 6, 3, dilation=2, groups=2), signal(30, 2)
    gamma, beta, mean, variance, slopes = np.random.default_rng(0).uniform(0.5, 2, (5, 6))
    sizes = {"kernel_size": [3], "dilation": [2], "groups": 2}
    layers = [
        layer("conv1d", 6, [wide.weight.transpose(2, 1, 0), wide.bias]) | sizes,
        layer("batchnorm", 6, [gamma, beta, mean, variance]) | {"epsilon": 0.25},
        layer("prelu", 6, [slopes[None]]),
        layer("batchnorm", 6, [mean, variance]) | {"epsilon": 5},
    ]
    want = (exact([wide], x) - mean) / np.sqrt(variance + 0.25) * gamma + beta
    want = (np.where(want > 0, want, slopes * want) - mean) / np.sqrt(variance + 5)
    np.testing.assert_allclose(loaded({"in_shape": [None, 2], "layers": layers}).process(x), want, atol=2e-6)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_saved_again_on_windows(loaded, encoding):
    text = json.dumps(keras(author="Zoë"), indent="\t", ensure_ascii=False).replace("\n", "\r\n") + "\r\n"
    content = codecs.BOM_UTF16_BE * (encoding == "utf-16-be") + text.encode(encoding)
    np.testing.assert_array_equal(loaded(content).weights, loaded(keras()).weights)


def changed(document, *path, to):
    inner = document
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = to
    return document


REFUSALS = [
    (b"", "the file is empty"),
    (b"PK\x03\x04\xff", "not JSON.*from_torch"),
    (json.dumps(keras()).encode()[:5000], "cut off after 5,000 bytes"),
    (b'{"layers": [],}', "not valid JSON.*column 15"),
    (b"[" * 100_000, "JSON cannot be read"),
    (b'{"layers": [], "layers": []}', "'layers' appears twice"),
    ([1, 2], "it is not a model"),
    ({"residual_channels": 4, "dilations": [1], "variables": []}, "WaveNet for GuitarML's SmartAmp"),
    (guitarml()["state_dict"], "bare state_dict.*from_torch"),
    (changed(keras(), "layers", 1, "type", to="conv2d"), "layer 1: the type 'conv2d' is not supported"),
    (changed(keras(), "layers", 0, "shape", to=[None, 16]), r"layer 0, lstm .* 16: .* \(1, 80\).* \(1, 64\)"),
    (changed(keras(), "in_shape", to=[None, 2]), r"\(1, 80\).* \(2, 80\)"),
    (changed(keras(), "layers", 0, "weights", 1, 3, to=[1]), "rows of different lengths"),
    (changed(keras(), "layers", 0, "weights", 1, 3, 2, to=np.nan), r"recurrent kernel\[3, 2\] is nan"),
    (changed(keras(), "layers", 0, "weights", 2, 0, to=None), "should hold real numbers, and has None"),
    (changed(keras(), "layers", 0, "weights", to=[]), "0 arrays of weights, and should have 3"),
    (changed(keras(), "layers", 1, "activation", to="swish"), "'swish' is not one of.*activations="),
    (changed(keras(), "layers", 1, to=layer("activation", 20)), "activation '' is not one of"),
    (changed(keras(), "layers", 1, to=layer("activation", 2, activation="tanh")), "number of channels"),
    (changed(keras(), "layers", 0, "activation", to="softmax"), "'softmax' is not one of"),
    (keras(in_skip=2), "'in_skip' is 2"),
    (keras(out_gain="loud"), "'out_gain' should be a finite number"),
    (changed(guitarml(), "model_data", "unit_type", to="RNN"), "unit_type 'RNN' is not supported"),
    (changed(guitarml(), "model_data", "hidden_size", to=40), r"hidden_size 40.*\(80, 1\).*\(160, 1\)"),
    (changed(guitarml(), "model_data", "num_layers", to=2), "rec.weight_ih_l1 is missing"),
    (
        changed(guitarml(), "state_dict", "rec.weight_ih_l0_reverse", to=[]),
        "no use for rec.weight_ih_l0_reverse",
    ),
]


@pytest.mark.parametrize(("content", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_a_refusal_names_the_file_and_the_cause(loaded, content, message):
    with pytest.raises(KgenError, match=f"my amp.json: .*{message}"):
        loaded(content)


ODD = [
    None,
    True,
    0,
    -1,
    2,
    1.5,
    1e300,
    10**400,
    np.inf,
    "",
    "3",
    "lstm",
    [],
    [[]],
    [1],
    [[1], 2],
    {},
    {"a": 1},
]


def mangled(generator):
    """A small model with one value replaced or removed, at any depth, and now and then a byte too."""
    cell, head = generator.choice([lstm, gru])(1, 2), dense(2, 1)
    document = generator.choice([keras(cell, head, in_gain=1, samplerate="1"), guitarml([cell], head)])
    inner = document
    while True:
        key = generator.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
        if not isinstance(inner[key], dict | list) or generator.random() < 0.25:
            break
        inner = inner[key]
    inner[key] = generator.choice(ODD)
    if generator.random() < 0.2:
        del inner[key]
    content = bytearray(json.dumps(document).encode())
    if generator.random() < 0.2:
        content[generator.randrange(len(content))] = generator.randrange(256)
    return bytes(content)


@pytest.mark.filterwarnings("error")
def test_a_mangled_file_is_refused_or_gives_a_sound_model(loaded):
    generator, refused = random.Random(0), 0
    for _ in range(1000):
        try:
            assert np.isfinite(loaded(mangled(generator)).weights).all()
        except KgenError as error:
            refused += 1
            assert "my amp.json" in str(error)
    assert 500 < refused < 1000
