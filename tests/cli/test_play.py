"""kgen play, on sound files made here."""

import json

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from nam_files import array, played, wavenet

from kgen.cli import main

AMP = wavenet(array(1, 2, 1, [1, 30], activation="ReLU"))


def tone(rate, seconds=1):
    return 0.5 * np.sin(2 * np.pi * np.outer(np.arange(rate * seconds), [220, 330]) / rate)


def settled(x):
    return np.hstack([played(AMP, np.pad(channel, (100, 0))[:, None])[100:] for channel in x.T])


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "amp.nam").write_text(json.dumps(AMP), "utf-8")
    return lambda *arguments: CliRunner().invoke(main, ["play", *arguments])


def test_each_channel_goes_through_a_settled_model(play):
    soundfile.write("in.wav", tone(48_000), 48_000, "PCM_16")
    assert play("amp.nam", "in.wav", "out.wav").exit_code == 0
    y, rate = soundfile.read("out.wav")
    assert rate == 48_000
    np.testing.assert_allclose(y, settled(soundfile.read("in.wav")[0]), atol=2e-6)


def test_another_rate_needs_resampling(play):
    soundfile.write("in.flac", tone(44_100), 44_100, "PCM_24")
    refused = play("amp.nam", "in.flac", "out.wav")
    assert refused.exit_code == 2 and "Resample the signal, as --resample does" in refused.output
    assert play("amp.nam", "in.flac", "out.wav", "--resample").exit_code == 0
    y, rate = soundfile.read("out.wav")
    assert (rate, len(y)) == (48_000, 48_000)
    np.testing.assert_allclose(y[500:-500], settled(tone(48_000))[500:-500], atol=1e-4)


def test_a_knob_and_an_output_that_clips(play, tmp_path):
    layer = {"type": "dense", "shape": [1], "weights": [[[1], [2]]]}
    (tmp_path / "pedal.json").write_text(json.dumps({"in_shape": [2], "layers": [layer]}), "utf-8")
    soundfile.write("in.wav", x := tone(8000)[:, 0], 8000, "FLOAT")
    assert (
        "a --knob for each input after the audio: 1, not 0" in play("pedal.json", "in.wav", "o.flac").output
    )
    assert "peak of 1.30 is clipped" in play("pedal.json", "in.wav", "o.flac", "--knob", "0.4").output
    np.testing.assert_allclose(soundfile.read("o.flac")[0], np.minimum(x + 0.8, 1), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["amp.nam", "absent.wav", "out.wav"], "absent.wav"),
        (["amp.nam", "amp.nam", "out.wav"], "amp.nam: Format not recognised"),
        (["amp.nam", "in.wav", "out.txt"], "does not end in the name of an audio format"),
        (["amp.nam", "in.wav", "absent/out.wav"], "no folder absent"),
        (["amp.nam", "in.wav", "./in.wav"], "is the input"),
        (["gelu", "in.wav", "out.wav"], "should hold one stream model"),
    ],
)
def test_a_refusal_leaves_no_file(play, tmp_path, arguments, message):
    soundfile.write("in.wav", np.zeros(10), 48_000)
    result = play(*arguments)
    assert result.exit_code == 2 and message in result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["amp.nam", "in.wav"]
