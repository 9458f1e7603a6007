"""Threads change the time that a call takes, and nothing else."""

import multiprocessing
import os
import sys
import sysconfig
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from toolchains import posix_only

import kgen
from kgen.runtime import threads

mix = kgen.activation(lambda x, y: x * y - y, name="mix")
X = np.random.default_rng(0).standard_normal((2000, 1001), np.float32)


@pytest.fixture(autouse=True)
def four_threads():
    with threadpoolctl.threadpool_limits(4, "kgen"):
        yield


def in_a_child(function):
    """Whether `function` gives True in a forked process."""
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(0 if function() else 1))
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@pytest.mark.parametrize("y", [X[::-1], X[0], X[:, :1], 0.5], ids=["full", "row", "column", "number"])
def test_any_number_of_threads_gives_the_same_bits(y):
    results = []
    for count in (1, 2, 3, 7):
        kgen.set_num_threads(count)
        results.append([array.tobytes() for array in (mix(X, y), *mix.vjp(X, X, y))])
    assert all(result == results[0] for result in results)


def test_calls_from_many_threads():
    operands = [X * np.float32(k) for k in range(4)]
    expected = [mix(x, X[0]) for x in operands]
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda k: np.array_equal(mix(operands[k % 4], X[0]), expected[k % 4]), range(64)))


def test_threads_never_get_each_others_results():
    """Results this large are reused once they are freed. Free-threaded Python has no GIL to keep order."""
    x = np.ones(1 << 17, np.float32)

    def is_always_own(k):
        return all((mix(x * k, 2.0)[::4096] == 2 * k - 2).all() for _ in range(1500))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_always_own, range(8)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_free_threaded_python_stays_so():
    mix(X, X)
    assert not sys._is_gil_enabled()


def test_a_call_releases_the_gil():
    x, row = np.broadcast_to(X[0], (400_000, 1001)), X[0]
    mix.vjp(x[:2], row, row)
    kgen.set_num_threads(1)
    started, finished = threading.Event(), threading.Event()
    worker = threading.Thread(target=lambda: (started.set(), mix.vjp(x, row, row), finished.set()))
    worker.start()
    started.wait()
    turns = 0
    while not finished.wait(1e-4):
        turns += 1
    worker.join()
    assert turns > 3


@posix_only
@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="counts threads in /proc")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_threads_of_its_own_and_obeys_threadpoolctl():
    expected = mix(X, X)

    def child():
        with threadpoolctl.ThreadpoolController().select(user_api="kgen").limit(limits=1):
            mix(X, X)
            alone = len(os.listdir("/proc/self/task"))
        return np.array_equal(mix(X, X), expected) and (alone, len(os.listdir("/proc/self/task"))) == (1, 4)

    assert in_a_child(child)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_compile_although_its_parent_was_compiling():
    from kgen.numerics.balls import precision
    from kgen.runtime.cache import cached

    started = threading.Event()

    def make():
        with precision(64):
            started.set()
            time.sleep(0.2)
        return b"made"

    threading.Thread(target=cached, args=((uuid.uuid4(),), make)).start()
    started.wait()
    assert in_a_child(lambda: cached((uuid.uuid4(),), make) == b"made")


def test_the_count_is_checked(monkeypatch):
    with pytest.raises(ValueError, match="from 1"):
        kgen.set_num_threads(0)
    with pytest.raises(TypeError):
        kgen.set_num_threads(1.5)
    threads.count[0] = 0
    monkeypatch.setenv("KGEN_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="KGEN_NUM_THREADS"):
        kgen.get_num_threads()
    monkeypatch.setenv("KGEN_NUM_THREADS", "3")
    assert kgen.get_num_threads() == 3


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
    ],
)
def test_a_containers_quota_limits_the_default(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert threads.usable_cores(tmp_path) == cores
