"""The caller's floating-point mode changes nothing, neither in a call nor in what gets compiled."""

import math
import subprocess
import sys

import numpy as np
import pytest
import threadpoolctl
from float_modes import DEFAULT, MODES, SOURCE, float_mode, register
from stream_models import dense, lstm, signal

import kgen
from kgen.runtime.compiler import build
from kgen.stream import Model

gelu = kgen.activations.gelu
mix = kgen.activation(lambda x, y: x * y - y, name="mix")
gap = kgen.activation(lambda x, y: kgen.log(x + y) - kgen.log(x))
buried = kgen.activation(lambda x, y: (kgen.cosh(x * y) ** 2 - kgen.sinh(x * y) ** 2 - 1) * 1e60 + y)
X = np.random.default_rng(0).standard_normal((2000, 1001), np.float32)
TINY = X * np.float32(1e-40)
TAILS = [
    (lambda x: kgen.log(kgen.erfc(x)), 9.25, math.log(math.erfc(9.25))),
    (lambda x: kgen.log(kgen.log(1 + kgen.exp(x))), -88, -88),
]
# Prints what gets compiled, with the mode in force from before kgen is imported.
COMPILE = """
import ctypes, hashlib, math, pickle, sys
import numpy as np
def formula(x, floor=1e-310):
    return math.exp(x) / 3 + floor
ctypes.CDLL(sys.argv[1]).set_mode(int(sys.argv[2]))
import kgen
f = pickle.loads(pickle.dumps(kgen.activation(formula)))
for shown in f.source("float32").encode(), f.source("float64").encode(), f.digest.encode(), pickle.dumps(f):
    print(hashlib.sha1(shown).hexdigest())
"""


@pytest.mark.parametrize("mode", MODES)
def test_a_call_gives_the_same_bits(mode):
    scalar, x = gelu.cfunc("float32"), np.float32([-3.4472, -13.3, 1e-40])
    model, sound = Model([lstm(1, 4), dense(4, 1)]), signal(64, 1)
    far, near = np.float64([1e15, 1e300]), np.float64([1, 0.7])
    calls = {
        "array": lambda: gelu(x),
        "ufunc": lambda: gelu.ufunc(x),
        "cfunc": lambda: np.float64([scalar(-3.5), scalar(0.75)]),
        "guarded": lambda: gap(far, near),
        "last resort": lambda: buried(near, near),
        "threads": lambda: mix(X, TINY),
        "numbers": lambda: np.stack([mix(x, 0.1), mix(x, 1e-40)]),
        "sums": lambda: mix.vjp(TINY, X, X[0])[1],
        "stream": lambda: model.reset() or model.process(sound),
    }
    with threadpoolctl.threadpool_limits(4, "kgen"):
        expected = {name: call().tobytes() for name, call in calls.items()}
        with float_mode(mode):
            changed = [name for name, call in calls.items() if call().tobytes() != expected[name]]
            first = gelu(x)[0]
    assert changed == [] and first == pytest.approx(-0.000976, abs=1e-6)


def test_a_first_call_compiles_the_same_kernel(tmp_path, monkeypatch):
    register()
    (tmp_path / "mode.dll").write_bytes(build(SOURCE))
    shown = []
    for mode in (DEFAULT, DEFAULT | MODES["downward"] | MODES["flush_to_zero"]):
        monkeypatch.setenv("KGEN_CACHE_DIR", str(tmp_path / str(mode)))
        command = [sys.executable, "-c", COMPILE, tmp_path / "mode.dll", str(mode)]
        shown.append(subprocess.check_output(command).split())
    assert shown[0] == shown[1]


@pytest.mark.parametrize(("formula", "x", "expected"), TAILS)
def test_tails_under_xla_which_flushes_subnormals(formula, x, expected):
    jax = pytest.importorskip("jax")
    assert jax.jit(kgen.activation(formula))(np.float32([x]))[0] == pytest.approx(expected, rel=1e-6)
