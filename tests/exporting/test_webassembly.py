"""The commands and the script of the docs, as they stand there."""

import re
from pathlib import Path

import numpy as np
import pytest
from toolchains import require, run

import kgen
from kgen.ir.evaluate import evaluate
from kgen.runtime.lowering import lowered
from kgen.targets.records import PORTABLE, SCALAR_UNFUSED

PAGE = (Path(__file__).parents[2] / "docs" / "embedded.md").read_text("utf-8")


def block(language):
    [text] = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    return text


@pytest.mark.parametrize(("name", "target"), [("portable", PORTABLE), ("scalar", SCALAR_UNFUSED)])
def test_node_gets_the_target_s_bits(name, target, tmp_path):
    require("clang++", "wasm-ld", "node")
    if not Path("/usr/include/wasm32-wasi").exists():
        pytest.skip("wasi-libc is not installed")
    gelu = kgen.activations.gelu
    kgen.export([gelu], tmp_path / "web", targets=[name], dtypes=["float32"], grad=False)
    command = block("sh") if target is PORTABLE else block("sh").replace("-msimd128", "")
    run("sh", "-c", command, cwd=tmp_path)
    (tmp_path / "main.mjs").write_text(block("js"))
    printed = np.float32(run("node", "main.mjs", cwd=tmp_path).split())
    x = np.float32([1, *np.arange(1000) / 100 - 5])
    [expected] = evaluate(lowered(gelu.request(target=target))[0].outputs, {"x": x}, target)
    np.testing.assert_array_equal(printed, expected)
