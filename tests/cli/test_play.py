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


SAVED = {
    "length of 0": lambda wav: wav[:4] + bytes([36, 0, 0, 0]) + wav[8:40] + bytes(4) + wav[44:],
    "tag in front": lambda wav: b"ID3\3\0\0\0\0\0\x0a" + bytes(10) + wav,
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_an_untidy_file_sounds_like_a_clean_one(play, tmp_path, saved):
    soundfile.write("in.wav", tone(48_000)[:500], 48_000, "PCM_16")
    (tmp_path / "untidy.wav").write_bytes(saved((tmp_path / "in.wav").read_bytes()))
    assert play("amp.nam", "untidy.wav", "out.wav").exit_code == 0
    np.testing.assert_allclose(soundfile.read("out.wav")[0], settled(soundfile.read("in.wav")[0]), atol=2e-6)


def test_resampling_does_not_spread_a_bad_sample(play):
    x = tone(44_100)[:2000]
    for name, sample in [("clean", 0), ("bad", np.nan)]:
        x[1000] = sample
        soundfile.write("in.wav", x, 44_100, "FLOAT")
        assert play("amp.nam", "in.wav", f"{name}.wav", "--resample").exit_code == 0
    np.testing.assert_array_equal(soundfile.read("bad.wav")[0], soundfile.read("clean.wav")[0])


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
