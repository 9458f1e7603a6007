"""Builds that meet trouble, and what makes a cached kernel stale."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from toolchains import posix_only, require, run

import kgen
from kgen.runtime import cache, compiler, library, native, notice, target
from kgen.system import host

CALL = "import kgen; f = kgen.activation(lambda x: 3 * x); assert f([1.0, 2.0]).tolist() == [3, 6]"
LOAD = """
from kgen.runtime.library import load
assert load(("answer",), lambda: 'extern "C" int answer() { return 42; }', "int answer();").answer() == 42
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, beside an empty temporary folder."""
    native.module()
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    monkeypatch.setenv("KGEN_CACHE_DIR", str(tmp_path / "caché partagé"))
    return tmp_path


def python(code):
    return subprocess.Popen([sys.executable, "-c", code])


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def load_answer(builds):
    def source():
        builds.append(1)
        return 'extern "C" int answer() { return 42; }'

    library._loaded.clear()
    return library.load(("answer",), source, "int answer();")


@pytest.fixture
def builds(folder, monkeypatch):
    monkeypatch.setattr(library, "_loaded", {})
    return []


def test_eight_processes_fill_one_empty_cache_and_a_warm_start_is_light(folder):
    assert [process.wait() for process in [python(CALL) for _ in range(8)]] == [0] * 8
    with host.scratch_folder(folder / "tmp"):
        pass  # on Windows, this removes the libraries that those processes had loaded
    assert not list((folder / "tmp").iterdir()) and not list(cache.directory().glob("*partial*"))
    heavy = {"kgen.passes.pipeline", "jinja2", "sympy", "pycparser", "torch", "jax"}
    assert python(f"{CALL}; import sys; assert not {heavy} & set(sys.modules)").wait() == 0


def test_eight_threads_compile_one_formula_and_leave_the_process_as_found(folder):
    from concurrent.futures import ThreadPoolExecutor

    f, before = kgen.activation(lambda x: 5 * x + 11), (os.getcwd(), dict(os.environ))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(f, range(8))) == [5 * x + 11 for x in range(8)]
    assert (os.getcwd(), dict(os.environ)) == before


@posix_only
def test_two_threads_run_the_compiler_at_once(folder, monkeypatch):
    """Each compiler waits until the other has started."""
    from concurrent.futures import ThreadPoolExecutor

    real, meeting = compiler.command()[0], folder / "meeting"
    meeting.mkdir()
    wait = f'for _ in $(seq 600); do [ $(ls {meeting} | wc -l) = 2 ] && exec {real} "$@"; sleep 0.05; done'
    monkeypatch.setenv("CXX", script(folder / "cxx", f"touch {meeting}/$$\n{wait}\nexit 1"))

    def answer(number):
        source = f'extern "C" int answer() {{ return {number}; }}'
        return library.load((source,), lambda: source, "int answer();").answer()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(answer, [1, 2])) == [1, 2]


@pytest.mark.parametrize(("is_terminal", "patience", "lines"), [(True, 0, 2), (True, 600, 0), (False, 0, 0)])
def test_a_long_compile_says_so_on_a_terminal(folder, monkeypatch, capsys, is_terminal, patience, lines):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(notice, "PATIENCE", patience)
    kgen.activation(lambda x: x + patience + is_terminal + 17, name="slow")(1.0)
    said = capsys.readouterr().err.splitlines()
    assert len(said) == lines and all(re.match("kgen: compil.* slow for float64", line) for line in said)


@posix_only
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_build_that_is_stopped_leaves_nothing(folder, monkeypatch, builds, stop):
    started, real = folder / "started", compiler.command()[0]
    stalls = f'touch "$TMPDIR/stage.s"; sleep 600 & echo $! > {started}.new; mv {started}.new {started}; wait'
    monkeypatch.setenv("CXX", script(folder / "cxx", f'[ -e {started} ] && exec {real} "$@"\n{stalls}'))
    process = python(
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from kgen.runtime.library import load; load(('answer',), str, 'int answer();')"
    )
    wait_until(started.exists)
    process.send_signal(getattr(signal, stop))
    assert process.wait(20) != 0
    asking = ["ps", "-o", "stat=", "-p", started.read_text().strip()]
    wait_until(lambda: subprocess.run(asking, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z"))
    wait_until(lambda: not list((folder / "tmp").iterdir()))
    assert cache.usage() == (0, 0) and load_answer(builds).answer() == 42


def test_a_compilers_stages_end_with_python(tmp_path):
    """The stage holds a connection, which closes when it ends."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        stage = f"import socket; socket.create_connection({server.getsockname()}).recv(1)"
        driver = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {stage!r}])"
        process = python(
            "import sys; from kgen.system import host\n"
            f"host.run([sys.executable, '-c', {driver!r}], {str(tmp_path)!r}, {{}})"
        )
        server.settimeout(60)
        with server.accept()[0] as connection, suppress(ConnectionResetError):
            process.terminate()
            connection.settimeout(60)
            assert connection.recv(1) == b""
        process.wait()


def test_a_warm_cache_needs_no_compiler(folder, monkeypatch):
    assert python(CALL).wait() == 0
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert python(CALL).wait() == 0


@pytest.mark.parametrize("options", ["noexec", "size=16k"])
def test_a_temporary_folder_that_is_noexec_or_full(folder, options):
    """The cache's folder serves instead. If that is no better, the error names both and the cause."""
    require("unshare")
    mounted = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {options} none "$TMPDIR" && exec "$@"', "sh"]
    if subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("this user cannot mount a file system")
    loading = [*mounted, sys.executable, "-c", LOAD]
    run(*loading)
    inside = folder / "tmp" / "cache"
    failed = subprocess.run(loading, env=os.environ | {"KGEN_CACHE_DIR": str(inside)}, capture_output=True)
    cause = "failed to map|not permitted" if options == "noexec" else "No space left"
    for place in (folder / "tmp", inside):
        assert re.search(f"In {re.escape(str(place))}: .*({cause})", failed.stderr.decode())


@posix_only
def test_a_temporary_folder_on_nfs(folder, monkeypatch, builds):
    """There, a file that is in use gets another name when it is deleted, and keeps its folder from going."""
    load_answer(builds)
    unlink, opened = os.unlink, []

    def rename_if_open(path, **options):
        if any(os.path.basename(path) == os.path.basename(name) for name in opened):
            return os.rename(opened[-1], Path(opened[-1]).with_name(".nfs0001"))
        unlink(path, **options)

    monkeypatch.setattr(os, "unlink", rename_if_open)
    assert library.open_privately(b"", lambda path: opened.append(path) or 42) == 42
    assert len(opened) == 1 and not any(path.is_dir() for path in (folder / "tmp").iterdir())


def test_a_loaded_library_survives_damage_to_the_cache(builds):
    loaded = load_answer(builds)
    for path in cache.directory().iterdir():
        os.truncate(path, 100)
    assert loaded.answer() == load_answer(builds).answer() == 42 and len(builds) == 2


@posix_only
def test_a_new_compiler_or_a_new_kgen_builds_again(folder, monkeypatch, builds):
    forward = f'exec {compiler.command()[0]} "$@"'
    monkeypatch.setenv("CXX", script(folder / "cxx", forward))
    load_answer(builds), load_answer(builds)
    assert len(builds) == 1
    script(folder / "cxx", f"# version 2\n{forward}")
    load_answer(builds)
    assert len(builds) == 2
    templates = shutil.copytree(cache.TEMPLATES, folder / "templates")
    (templates / "runtime" / "driver.h").write_text("// version 2")
    monkeypatch.setattr(cache, "TEMPLATES", templates)
    load_answer(builds)
    assert len(builds) == 3


def test_a_changed_helper_or_global_is_a_new_formula():
    results = []
    for helper, scale in [("x + 1", 2), ("x + 2", 2), ("x + 2", 3)]:
        module = {"kgen": kgen, "SCALE": scale}
        exec(f"def helper(x): return {helper}\nf = kgen.activation(lambda x: SCALE * helper(x))", module)
        results.append(module["f"](1.0))
    assert results == [4, 6, 9]


def test_one_cache_serves_different_cpus(monkeypatch):
    def addresses():
        f = kgen.activation(lambda x: 3 * x)
        assert f(2.0) == 6
        return f.request().target.name, f.routine(("x",)).address

    monkeypatch.delenv("KGEN_TARGET", raising=False)
    best = addresses()
    monkeypatch.setattr(target, "__cpu_features__", {})
    plain = addresses()
    assert plain[0] == "portable" and (plain == best) == (best[0] == "portable")


def test_a_target_that_is_missing_or_unknown(monkeypatch):
    monkeypatch.setattr(target, "__cpu_features__", {})
    for name, cause in [
        ("avx2", "cannot run the target avx2.*portable"),
        ("sse", "no target 'sse'.*KGEN_TARGET"),
    ]:
        monkeypatch.setenv("KGEN_TARGET", name)
        with pytest.raises(kgen.KgenError, match=cause):
            kgen.activation(lambda x: 3 * x, name="not_loaded_yet")(1.0)


def test_no_compiler(folder, monkeypatch):
    f = kgen.activation(lambda x: 7 * x + 13)
    advice = re.escape(host.HOW_TO_GET_A_COMPILER)
    monkeypatch.setenv("CXX", "no-such-compiler")
    for call in (f, f.ufunc):
        with pytest.raises(kgen.KgenError, match=f"no-such-compiler.*{advice}"):
            call(np.ones(20_000))
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(compiler, "find_spec", lambda name: None)
    with pytest.raises(kgen.KgenError, match=f"found none.*{advice}"):
        f(1.0)


def test_the_compiler_from_pip(folder, monkeypatch):
    pytest.importorskip("ziglang", reason="the `compiler` extra is not installed")
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(folder))
    assert python(CALL).wait() == 0


def test_a_failure_shows_the_command_and_keeps_the_source(folder):
    with pytest.raises(kgen.KgenError, match=r"(?s)-O2.*nonsense") as failure:
        compiler.build("nonsense;")
    assert Path(re.search(r"kept in (.+?),", str(failure.value))[1]).read_text() == "nonsense;"


def test_fast_math_in_the_environment_does_not_flush_subnormals(monkeypatch, builds):
    monkeypatch.setenv("CXX", host.join_command([*compiler.command(), "-ffast-math"]))
    monkeypatch.setenv("CXXFLAGS", "-Ofast")
    load_answer(builds)
    assert np.float32(1e-40) * np.float32(2) > 0
