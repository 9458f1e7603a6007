// Ending a call early: on Ctrl-C, or on an exception in Python code that a kernel has called.
#pragma once
#include <Python.h>

#include "environment.h"
#include "system.h"

// Lets other threads run Python for as long as this lives, whether or not this thread had the GIL.
class WithoutGil {
   public:
    explicit WithoutGil(bool wanted) {
        if (!wanted || !PyGILState_Check()) return;
        gil = PyGILState_Ensure();  // with subinterpreters, the check says yes to every thread
        thread = PyEval_SaveThread();
    }
    WithoutGil(const WithoutGil&) = delete;
    ~WithoutGil() {
        if (thread) PyEval_RestoreThread(thread), PyGILState_Release(gil);
    }

   private:
    PyGILState_STATE gil = PyGILState_LOCKED;
    PyThreadState* thread = nullptr;
};

// What the threads of one call share.
class Watch {
   public:
    // From now on, this thread's polls run Python's signal handlers now and then.
    void listen() { listener = PyThread_get_thread_ident(); }

    // Whether the call should end.
    bool poll() {
        if (!stopped() && PyThread_get_thread_ident() == listener) {
            int64_t now = host::nanoseconds();
            if (!last_look) last_look = now;
            if (now - last_look > PATIENCE_NANOSECONDS) last_look = now, handle_signals();
        }
        return stopped();
    }

    bool stopped() const { return __atomic_load_n(&exception, __ATOMIC_ACQUIRE); }

    // With the GIL. The first exception is the one that the call raises.
    void stop(PyObject* cause) {
        PyObject* none = nullptr;
        if (!__atomic_compare_exchange_n(&exception, &none, Py_NewRef(cause), false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
            Py_DECREF(cause);
    }

    // With the GIL, once the call has stopped.
    void raise() {
        PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(exception)), exception);
        Py_CLEAR(exception);
    }

    // While this lives, the thread works for that call.
    struct Duty {
        DefaultMode mode;
        Watch* const outer = Current::get();
        explicit Duty(Watch& watch) { Current::set(&watch); }
        ~Duty() { Current::set(outer); }
    };

    // stop_call(exception) gives whether this thread works for a call, which will then raise it.
    static PyObject* stop_current(PyObject*, PyObject* cause) {
        Watch* current = Current::get();
        if (current) current->stop(cause);
        return PyBool_FromLong(current != nullptr);
    }

    // call_has_stopped()
    static PyObject* current_has_stopped(PyObject*, PyObject*) {
        Watch* current = Current::get();
        return PyBool_FromLong(current && current->poll());
    }

   private:
    static constexpr int64_t PATIENCE_NANOSECONDS = 100000000;  // getting a contended GIL takes 5 ms
    using Current = host::PerThread<Watch>;
    unsigned long listener = 0;
    int64_t last_look = 0;
    PyObject* exception = nullptr;

    void handle_signals() {
        PyGILState_STATE gil = PyGILState_Ensure();
        if (!PyErr_Occurred() && PyErr_CheckSignals()) {
            PyObject *type, *value, *traceback;
            PyErr_Fetch(&type, &value, &traceback);
            PyErr_NormalizeException(&type, &value, &traceback);
            if (traceback) PyException_SetTraceback(value, traceback);
            stop(value);
            Py_DECREF(type), Py_DECREF(value), Py_XDECREF(traceback);
        }
        PyGILState_Release(gil);
    }
};
