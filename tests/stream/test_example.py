"""The amplifier example, on a recording as people have them."""

import runpy
import sys
from pathlib import Path

import numpy as np
from scipy import signal
from scipy.io import wavfile
from toolchains import run

EXAMPLE = Path(__file__).parents[2] / "examples" / "amplifier.py"


def test_it_learns_the_amplifier_and_plays_a_stereo_file_at_twice_the_rate(tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    dry = example["guitar"](2, seed=5)
    recording = np.round(32_767 * signal.resample_poly(dry, 2, 1)).astype(np.int16)
    wavfile.write(tmp_path / "take.wav", 88_200, np.stack([recording, recording], axis=1))
    run(sys.executable, EXAMPLE, "--input", "take.wav", "--steps", 200, cwd=tmp_path)

    rate, wet = wavfile.read(tmp_path / "amplifier" / "wet.wav")
    want = example["amplifier"](dry)
    assert rate == 88_200 and np.sum((wet[::2] - want) ** 2) < 0.02 * np.sum(want**2)
    assert "class amp {" in (tmp_path / "amplifier" / "pedal.h").read_text()
