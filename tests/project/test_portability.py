"""What is particular to an operating system stays in one place."""

import re
from pathlib import Path

import kgen
from kgen.codegen.folder import TEMPLATES

PYTHON = (
    r"sys\.(platform|abiflags)|os\.(name|uname|\w*fork|kill\w*|gete?uid)\b|CDLL\(None|import (fcntl|resource)"
)
CPP = r"_WIN32|__APPLE__|__linux__|<(pthread|unistd|alloca|sys/\w+)\.h>|\bthread_local\b"


def matching(pattern, paths):
    return {path.name for path in paths if re.search(pattern, path.read_text("utf-8"))}


def test_in_python():
    package = Path(kgen.__file__).parent
    assert matching(PYTHON, set(package.rglob("*.py")) - set(package.glob("system/*.py"))) == set()


def test_in_the_runtime():
    assert matching(CPP, [*TEMPLATES.glob("runtime/*"), *TEMPLATES.glob("frameworks/*")]) == {"system.h"}
