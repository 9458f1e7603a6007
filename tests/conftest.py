"""One empty kernel cache for the whole run, so that the user's own is neither trusted nor filled."""

import os
import tempfile
from importlib.util import find_spec

import pytest

# The runs under Wine and on free-threaded Python have no frameworks.
collect_ignore_glob = [] if find_spec("torch") else ["frameworks/*", "*/test_torch*.py"]


def pytest_configure(config):
    # The workers of pytest-xdist inherit the variable. Set it yourself to keep a cache between runs.
    if not os.environ.get("KGEN_CACHE_DIR"):
        cache, environment = tempfile.TemporaryDirectory(prefix="kgen-tests-"), pytest.MonkeyPatch()
        environment.setenv("KGEN_CACHE_DIR", cache.name)
        config.add_cleanup(cache.cleanup)
        config.add_cleanup(environment.undo)
