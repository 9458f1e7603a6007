"""What a user of Windows meets first. These tests run in Windows' Python."""

import math
import os
import subprocess
import sys
from importlib.metadata import requires

import numpy as np
import pytest

import kgen
from kgen.runtime import compiler
from kgen.system import host

ALPHA = "\N{GREEK SMALL LETTER ALPHA}"
FORMULAS = f'''
import math
import kgen

@kgen.activation
def clip(x, {ALPHA}=2.0):
    """Écrête selon {ALPHA}."""
    return math.tanh({ALPHA} * x)
'''


def test_the_wheel_is_installed_and_brings_its_compiler():
    assert kgen.__file__.startswith(sys.prefix) and compiler.command()[0].startswith(sys.prefix)
    assert "ziglang>=0.17; sys_platform == 'win32'" in requires("kgen-simd")


def test_every_way_of_calling():
    f = kgen.activation(lambda x: math.log(1 + math.exp(x)))
    x = np.float32([-60, -0.7, 3, 200])
    expected = np.logaddexp(0, x.astype(float))
    for got in f(x), f.ufunc(x), list(map(f.cfunc("float32"), x)):
        np.testing.assert_allclose(got, expected, rtol=3e-7)
    np.testing.assert_allclose(f.vjp(x, x)[0], x / (1 + np.exp(-x.astype(float))), rtol=1e-6)


def test_the_guarded_path_and_its_last_resort():
    gap = kgen.activation(lambda x, y: math.log(x + y) - math.log(x))
    buried = kgen.activation(lambda x, y: (math.cosh(x * y) ** 2 - math.sinh(x * y) ** 2 - 1) * 1e60 + y)
    np.testing.assert_allclose([gap(1e15, 1.0), buried(1.0, 2.0)], [math.log1p(1e-15), 2], rtol=1e-15)
    assert "kgen.wide.last_resort" in sys.modules


def test_the_command_line_with_awkward_paths_and_an_old_code_page(tmp_path):
    folder = tmp_path / f"mes données {ALPHA} & co"
    (folder / "tmp").mkdir(parents=True)
    (folder / "acts.py").write_text(FORMULAS, "utf-8-sig", newline="\r\n")
    settings = {"PYTHONIOENCODING": "cp1252", "TMP": folder / "tmp", "TEMP": folder / "tmp"}

    def kgen_command(*words):
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        done = subprocess.run([sys.executable, "-m", "kgen", *words], env=environment, capture_output=True)
        return done.returncode, (done.stdout + done.stderr).decode("cp1252")

    status, shown = kgen_command("show", f"{folder}\\acts.py:clip")
    assert status == 0 and "struct clip" in shown, shown
    status, shown = kgen_command("check", folder / "acts.py")
    assert status == 0, shown
    export = ["export", folder / "acts.py", "-o", folder / "out", "--target=portable", "--dtype=float32"]
    assert kgen_command(*export, "--no-grad")[0] == 0
    assert f"Écrête selon {ALPHA}." in (folder / "out" / "acts.h").read_text("utf-8")
    status, shown = kgen_command("show", "C:\\no\\such.py")
    assert status == 2 and "C:\\no\\such.py is neither" in shown


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"C:\mingw\bin\g++.exe -O3", [r"C:\mingw\bin\g++.exe", "-O3"]),
        (r'"C:\Program Files\O' + "'" + r'Neil #1\g++" -v', ["C:\\Program Files\\O'Neil #1\\g++", "-v"]),
        (sys.executable, [sys.executable]),
    ],
)
def test_cxx_keeps_its_backslashes(text, words):
    assert host.split_command(text) == words
