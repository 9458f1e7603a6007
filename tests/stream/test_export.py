"""The exported class, in a program that a plug-in's author might write."""

from pathlib import Path

import numpy as np
import pytest
from stream_models import conv, dense, exact, gru, lstm, signal
from toolchains import STRICT, compiler_for, run

import kgen
from kgen.runtime.target import runnable_targets
from kgen.stream import Add, Gated, Model, Save, Softmax
from kgen.targets.records import AVX2, NEON, PORTABLE

HOST = Path(__file__).with_name("host.cpp")
AMP = [lstm(1, 10), gru(10, 5), dense(5, 1)]
OTHER = [lstm(1, 10, seed=1), gru(10, 5, seed=1), dense(5, 1, seed=1)]
FAN = [dense(1, 7), kgen.activations.tanh, Softmax()]
WAVE = [conv(1, 7, 2), Save("x"), conv(7, 14, 3, dilation=9), Gated(), Add("x"), conv(7, 1, 4)]
BEST = runnable_targets()[0]
SANITIZED = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@pytest.mark.parametrize(
    ("target", "family", "flags"),
    [
        (BEST, "g++", ["-O2"]),
        (AVX2, "clang++", ["-Ofast"]),
        (NEON, "g++", ["-O2"]),
        (PORTABLE, "g++", [*SANITIZED, "-DKGEN_GNU=0"]),
    ],
    ids=str,
)
def test_a_host_program(target, family, flags, tmp_path, monkeypatch):
    compiler, runner = compiler_for(target, family)
    models = [Model(AMP, skip=True, sample_rate=48_000, name="amp"), Model(FAN, name="fan")]
    models.append(Model(WAVE, max_ratio=2, metadata={"loudness": -18, "input_level_dbu": None}, name="wave"))
    kgen.export(models, tmp_path, name="acts", targets=[target.name])
    x = signal(100, 1)
    x[50] = 0
    given = np.where(x == 0, np.float32(np.nan), x).tobytes() + Model(OTHER, output_gain=2).weights.tobytes()
    given += Model(WAVE, output_gain=2).weights.tobytes()

    run(*compiler, *STRICT, *flags, "-c", "acts.cpp", cwd=tmp_path)
    run(*compiler, *STRICT, *flags, "-I.", HOST, "acts.o", "-o", "host", cwd=tmp_path)
    got = np.frombuffer(run(*runner, tmp_path / "host", input=given), np.float32)
    plain, faster, other, fan, wave, stretched = np.split(got[:, None], [100, 200, 300, 1000, 1500])
    np.testing.assert_allclose(plain, exact(AMP, x) + x, atol=1e-6)
    np.testing.assert_allclose(faster, exact(AMP, x, delay=2.5) + x, atol=1e-6)
    np.testing.assert_allclose(other, 2 * exact(OTHER, x), atol=1e-6)
    np.testing.assert_allclose(fan.reshape(100, 7), exact(FAN, x), atol=1e-6)
    np.testing.assert_allclose(wave, exact(WAVE, np.tile(x, (5, 1))), atol=2e-6)
    np.testing.assert_allclose(stretched, 2 * exact(WAVE, x, delay=2), atol=4e-6)
    if not runner:
        monkeypatch.setenv("KGEN_TARGET", target.name)
        np.testing.assert_array_equal(plain, models[0].process(x))
        np.testing.assert_array_equal(wave[:100], models[2].process(x))
    if flags == ["-O2"] and not runner:
        needed = set(run("nm", "-uj", tmp_path / "acts.o").decode().split())
        assert needed <= {
            "memcpy",
            "memmove",
            "memset",
            "_GLOBAL_OFFSET_TABLE_",
            "__stack_chk_fail",
        }


def test_a_name_that_the_class_cannot_have(tmp_path):
    with pytest.raises(kgen.KgenError, match="cannot be called reset"):
        kgen.export([Model(FAN, name="reset")], tmp_path)
