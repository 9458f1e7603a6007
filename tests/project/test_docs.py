"""What the pages show can be run, and what they link to is there."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from toolchains import run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTIONAL = re.compile(r"^(?:import|from) (torch|jax|numba|pandas|soundfile)\b", re.MULTILINE)


def script_of(page):
    """The page's Python blocks, each on its own lines, so that a traceback points into the page."""
    text, script = page.read_text("utf-8"), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.mark.parametrize("page", list(filter(script_of, PAGES)), ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path):
    for name in sorted(set(OPTIONAL.findall(script_of(page)))):
        if not find_spec(name):
            pytest.skip(f"{name} is not installed")
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(script_of(page), "utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "AccuracyWarning" not in done.stderr, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_demo_shows_the_main_job(tmp_path):
    shown = run(sys.executable, ROOT / "examples" / "demo.py", cwd=tmp_path).decode().replace("\r", "")
    assert re.search(r"^relu3'\(x\) = Piecewise.*x\*\*2, x < 1", shown, re.MULTILINE)
    assert "select(" in shown
    assert re.search(r"^mish +-?0 +-4\.12231e-08 .* 100$", shown, re.MULTILINE)
    assert re.search(r"^mish +kgen +[\d.]+ us", shown, re.MULTILINE)
