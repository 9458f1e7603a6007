"""The `kgen` command, as a user runs it."""

import json
import os
import sys

import pytest
from click.testing import CliRunner
from toolchains import run

import kgen
from kgen.api.check import AccuracyReport
from kgen.cli import main
from kgen.ir.kernel import Verdict

LEAN = ["--target", "portable", "--dtype", "float32", "--no-grad"]
ACTS = '''
import kgen
print("loading")

@kgen.activation
def ramp(x, slope=2.0):
    """Caf\xe9."""
    return slope * x if x > 0 else 0

def plain(x):
    return x * x

_hidden = kgen.activation(plain)

if __name__ == "__main__":
    raise SystemExit("not for the command")
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "acts.py").write_text(ACTS, "utf-8")
    return tmp_path


def kgen_command(*words, status=0):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in words else result.output


def test_export_and_its_check(folder):
    export = ["export", "acts.py", "-o", "out", *LEAN, "--json"]
    assert set(kgen_command(*export, "--check", status=1).values()) == {"out of date"}
    assert not (folder / "out").exists()
    assert kgen_command(*export) == {f"out{os.sep}acts.h": "written", f"out{os.sep}acts.cpp": "written"}
    header = folder / "out" / "acts.h"
    assert "acts_ramp_f32" in header.read_text() and "hidden" not in header.read_text()

    header.write_bytes(header.read_bytes().replace(b"\n", b"\r\n"))  # as Git does on Windows
    assert set(kgen_command(*export, "--check").values()) == {"up to date"}
    (folder / "acts.py").write_text(ACTS.replace("2.0", "3.0"), "utf-8")
    assert kgen_command(*export, "--check", status=1)[f"out{os.sep}acts.cpp"] == "out of date"


def test_export_of_a_catalog_name_and_a_plain_function(folder):
    kgen_command("export", "relu", "acts.py:plain", "--name", "mine", *LEAN)
    assert all(f"mine_{name}_f32(" in (folder / "mine.h").read_text() for name in ("relu", "plain"))


def test_export_of_a_model_file(folder):
    layer = {"type": "dense", "activation": "", "shape": [None, None, 1], "weights": [[[2.0]], [0.5]]}
    (folder / "amp.json").write_text(json.dumps({"in_shape": [None, None, 1], "layers": [layer]}))
    kgen_command("export", "amp.json", "-o", "out", *LEAN)
    assert "class amp" in (folder / "out" / "amp.h").read_text()


@pytest.mark.parametrize(("first_line", "encoding"), [("", "utf-8-sig"), ("# coding: cp1252", "cp1252")])
def test_a_file_from_windows_loads_the_same(folder, first_line, encoding):
    expected = kgen_command("show", "acts.py", "--json")
    (folder / "acts.py").write_text(first_line + ACTS, encoding, newline="\r\n")
    assert kgen_command("show", "acts.py", "--json") == expected
    assert "Caf\xe9" in expected["ramp"]["c++"]


def test_a_file_imports_its_neighbour(folder):
    (folder / "sub").mkdir()
    (folder / "sub" / "neighbour_of_acts.py").write_text("def twice(x): return 2 * x")
    (folder / "sub" / "a.py").write_text("import kgen, neighbour_of_acts as n\nf = kgen.activation(n.twice)")
    path = list(sys.path)
    assert kgen_command("show", "sub/a.py:f", "--json")["f"]["formula"] == "2*x"
    assert sys.path == path


def test_files_in_two_folders_each_get_their_own_neighbours(folder):
    for name, gain in ("f", 2), ("g", 3):
        (folder / name / "parts").mkdir(parents=True)
        (folder / name / "gains.py").write_text(f"GAIN = {gain}")
        (folder / name / "parts" / "late.py").write_text(f"GAIN = {gain}")
        text = f"import gains\ndef {name}(x):\n  from parts import late\n  return gains.GAIN * late.GAIN * x"
        (folder / name / "a.py").write_text(text)
    shown = kgen_command("show", "f/a.py:f", "g/a.py:g", "--json")
    assert (shown["f"]["formula"], shown["g"]["formula"]) == ("4*x", "9*x")


def test_a_sympy_expression_by_name(folder):
    (folder / "e.py").write_text("import sympy\ne = 4 * sympy.Symbol('x')")
    assert kgen_command("show", "e.py:e", "--json")["e"]["formula"] == "4*x"


def test_show():
    output = kgen_command("show", "relu", "--target", "neon", "--full")
    assert all(f"relu: {title}\n" in output for title in ("formula", "derivative", "passes", "c++"))
    assert "arm_neon.h" in output


def test_check_exits_1_on_a_miss(monkeypatch):
    report = kgen_command("check", "relu", "--json")["relu"]
    assert report["passed"] and [verdict["output"] for verdict in report["verdicts"]] == ["value", "d/dx"]

    def miss(f, dtype, exhaustive, target):
        return AccuracyReport(dtype, "portable", exhaustive, (Verdict("value", float("inf"), 4, (1.0,), 1),))

    monkeypatch.setattr(kgen.Activation, "check", miss)
    assert "FAILED: float32 on portable, exhaustive" in kgen_command(
        "check", "relu", "--exhaustive", status=1
    )
    assert kgen_command("check", "relu", "--json", status=1)["relu"]["verdicts"][0]["error"] == "Infinity"


def test_bench_in_a_process_of_its_own():
    output = run(
        sys.executable, "-m", "kgen", "bench", "acts.py", "--size", "99", "--peer", "numpy", "--json"
    )
    seconds = json.loads(output)["seconds"]["ramp"]
    assert {direction: list(row) for direction, row in seconds.items()} == {
        "forward": ["kgen", "NumPy"],
        "backward": ["kgen", "NumPy"],
    }


def test_plot(folder):
    pytest.importorskip("matplotlib")
    kgen_command("plot", "acts.py", "-o", "plots/ramp.png", "--range", "-1", "2")
    assert (folder / "plots" / "ramp.png").read_bytes().startswith(b"\x89PNG")


def test_info_and_cache_clear(folder, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_DIR", str(folder / "cache"))
    kgen.activation(lambda x: x + 0.8125).source()
    (folder / "cache" / "notes.txt").write_text("mine")
    before = kgen_command("info", "--json")
    assert before["cache_files"] > 0 and before["target"] in before["targets"]
    assert f"Removed {before['cache_files']} files" in kgen_command("cache", "clear")
    assert kgen_command("info", "--json")["cache_files"] == 0
    assert "notes.txt" in os.listdir(folder / "cache")


@pytest.mark.parametrize(
    ("words", "text", "message"),
    [
        ("show gelo", "", "Did you mean gelu?"),
        ("show missing.py", "", "missing.py is neither a file nor in the catalog"),
        ("show acts.py:rump", "", "acts.py has no activation called rump. Did you mean ramp?"),
        ("show bad.py", "", "bad.py defines no activation"),
        ("show bad.py", "\ndef f(:", "bad.py:2: SyntaxError"),
        ("show bad.py", "\n\nimport absent_module", "bad.py:3: ModuleNotFoundError"),
        ("check bad.py", "import sys; sys.exit()", "bad.py:1: SystemExit"),
        ("show bad.py", "import kgen, math\nf = kgen.activation(lambda x: math.frexp(x))", "bad.py:2"),
        ("check relu --exhaustive --dtype float64", "", "needs float32"),
        ("plot catalog", "", "Name one"),
        ("plot relu --range 1 0", "", "the lower first"),
        ("export relu --target portable -o acts.py", "", "acts.py"),
    ],
)
def test_errors_are_short(folder, words, text, message):
    (folder / "bad.py").write_text(text)
    last_line = kgen_command(*words.split(), status=2).splitlines()[-1]
    assert last_line.startswith("Error: ") and message in last_line
