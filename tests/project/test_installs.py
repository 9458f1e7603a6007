"""kgen works once it is installed, away from its source folder."""

import os
import site
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from toolchains import require, run

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]
USE = """
import sys, numpy as np, kgen
assert kgen.__file__.startswith(sys.prefix), kgen.__file__
cube = kgen.activation(lambda x: x**3 if x > 0 else 0, name="cube")
print(*cube.value_and_grad(np.float32([-1, 2])))
"""


def wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("kgen_simd-*-py3-none-any.whl")
    return built


def repository(folder):
    require("git")
    if not (ROOT / ".git").exists():
        pytest.skip("the source folder is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, repository])
def test_an_install_compiles_and_exports(source, tmp_path):
    home = tmp_path / "environment"
    venv.create(home, symlinks=os.name == "posix")
    # A folder that a .pth file names is not searched for more of them, so an editable kgen stays unseen.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    scripts = Path(sysconfig.get_path("scripts", "venv", {"base": home}))
    python = scripts / "python"
    away = {"cwd": tmp_path, "env": {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}}
    run(python, *PIP[1:], "install", *OFFLINE, "--ignore-installed", source(tmp_path), **away)

    assert run(python, "-c", USE, **away).strip() == b"[0. 8.] [ 0. 12.]"
    run(scripts / "kgen", "export", "relu", "-o", "out", **away)
    assert "relu_f32" in next((tmp_path / "out").glob("*.cpp")).read_text()
    if source is wheel:
        installed = packages / "kgen" / "templates"
        assert files_under(installed) == files_under(ROOT / "templates")


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}
