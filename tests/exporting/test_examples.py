"""The examples for users' own tests and builds."""

import shutil
import sys
from pathlib import Path

from toolchains import require, run

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_pytest_example():
    output = run(sys.executable, "-m", "pytest", "-p", "no:cacheprovider", EXAMPLES / "test_activation.py")
    assert b"4 passed" in output


def test_the_cmake_project_builds_runs_and_regenerates(tmp_path):
    require("cmake")
    source, build = shutil.copytree(EXAMPLES / "cmake", tmp_path / "my project"), tmp_path / "build"
    run("cmake", "-S", source, "-B", build, f"-DPython_EXECUTABLE={sys.executable}")
    run("cmake", "--build", build)
    assert b"slope at 0: 3.0149" in run(build / "overdrive")

    formulas = source / "acts.py"
    formulas.write_text(formulas.read_text().replace("An overdrive", "A fuzz"))
    run("cmake", "--build", build, "--target", "export_acts")
    assert "A fuzz" in (build / "generated" / "acts.h").read_text()
