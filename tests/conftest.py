"""One empty kernel cache for the whole run, so that the user's own is neither trusted nor filled."""

import os
import re
import tempfile
from importlib.util import find_spec

import pytest

# The runs under Wine and on free-threaded Python lack these, and leave out the tests that import them.
ABSENT = [name for name in ("torch", "jax", "numba", "onnx") if not find_spec(name)]


def pytest_ignore_collect(collection_path):
    if ABSENT and collection_path.suffix == ".py":
        imported = re.findall(r"^(?:import|from) (\w+)", collection_path.read_text("utf-8"), re.MULTILINE)
        return bool(set(imported) & set(ABSENT)) or None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name in ABSENT:
            pytest.skip(f"{error.name} is not installed")
        raise


def pytest_configure(config):
    # The workers of pytest-xdist inherit the variable. Set it yourself to keep a cache between runs.
    if not os.environ.get("KGEN_CACHE_DIR"):
        cache, environment = tempfile.TemporaryDirectory(prefix="kgen-tests-"), pytest.MonkeyPatch()
        environment.setenv("KGEN_CACHE_DIR", cache.name)
        config.add_cleanup(cache.cleanup)
        config.add_cleanup(environment.undo)
