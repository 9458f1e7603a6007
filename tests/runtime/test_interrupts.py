"""Ctrl-C ends a long call, and so does an exception in Python code that a kernel calls."""

import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import threadpoolctl
from stream_models import dense, lstm

import kgen
from kgen.runtime import library, native
from kgen.runtime.callbacks import callback
from kgen.stream import Model

mix = kgen.activation(lambda x, y: x * y - y, name="mix")
# A loop that hands each output to Python.
CALLING = """
#include <stddef.h>
static void (*python)(double*);
extern "C" void connect_to(void (*function)(double*)) { python = function; }
extern "C" void loop(char** operands, const ptrdiff_t* strides, size_t n) {
  for (size_t i = 0; i < n; ++i) python(reinterpret_cast<double*>(operands[1] + i * strides[1]));
}"""


@pytest.fixture(params=[1, 4], ids=["alone", "threads"])
def threads(request):
    with threadpoolctl.threadpool_limits(request.param, "kgen"):
        yield request.param


@contextmanager
def ctrl_c_after(is_due):
    def press():
        while not is_due():
            threading.Event().wait(0.01)
        signal.raise_signal(signal.SIGINT)

    previous, presser = (
        signal.signal(signal.SIGINT, signal.default_int_handler),
        threading.Thread(target=press),
    )
    try:
        with pytest.raises(KeyboardInterrupt):
            presser.start()
            yield
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_call_that_would_take_hours(threads):
    row = np.ones(1000, np.float32)
    endless, turns = np.broadcast_to(row, (10**11, 1000)), iter(range(10))
    mix.vjp(endless[:2], row, row)
    with ctrl_c_after(lambda: next(turns) == 9):
        mix.vjp(endless, row, row)
    assert mix(np.full(10**7, 3.0), 2.0).min() == 4


def test_a_stream_model():
    model, x = Model([lstm(1, 40), dense(40, 1)]), np.zeros(10**8, np.float32)
    out = np.zeros(10**8, np.float32)
    with ctrl_c_after(lambda: out[0]):
        model.process(x, out=out)
    assert out[-1] == 0


@contextmanager
def calling(function):
    """A ufunc and a plain call of a kernel that calls Python, and is costly enough for threads."""
    kernel = library.load(("calling", CALLING), lambda: CALLING, "void connect_to(void*); void loop();")
    kernel.connect_to(callback("void(double*)", function))  # and nothing here keeps it alive
    routine = native.module().Routine(lambda *_: (library.address(kernel, "loop"), 5000), 1, 1, False, False)
    yield routine.ufunc("calling", None), lambda x: routine.call((x,), None)


def test_python_can_be_called_on_any_thread(threads):
    """NumPy keeps the GIL around a loop as short as this."""
    seen, other = set(), threading.Event()

    def fill(place):
        seen.add(threading.get_ident())
        if len(seen) >= min(threads, 2):
            other.set()
        assert other.wait(20)
        place[0] = 7

    with calling(fill) as calls:
        for call in calls:
            seen.clear(), other.clear()
            assert call(np.zeros(480)).tolist() == [7] * 480 and other.is_set()


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_there_ends_the_call(threads, error):
    visits = []

    def fail(place):
        visits.append(place)
        raise error

    with calling(fail) as calls:
        for call in calls:
            with pytest.raises(error):
                call(np.zeros(10**5))
    assert len(visits) <= 2 * threads


def test_a_lock_that_ctrl_c_strands_there_is_released():
    lock = threading.Lock()

    @contextmanager
    def locked():
        with lock:
            yield

    def interrupted_on_entry(place):
        manager = locked()
        manager.__enter__()
        raise KeyboardInterrupt

    with calling(interrupted_on_entry) as (_, call), pytest.raises(KeyboardInterrupt) as kept:
        call(np.zeros(1))
    assert kept.traceback and not lock.locked()
