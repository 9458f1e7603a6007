// Calling a stream model on NumPy arrays. Audio comes in blocks so short that Python's checks would cost as much.
#pragma once
#include "arrays.h"

namespace stream {

struct Engine {  // as kgen.stream.engine packs it
    void (*process)(void* memory, const void* x, void* y, size_t n);
    void* memory;
    npy_intp inputs, outputs;
    npy_intp brief;  // up to this many samples, releasing the GIL does not pay
};

static bool is_plain(PyObject* object, int flags) {
    return PyArray_CheckExact(object) && storage_of(PyArray_DESCR(as_array(object))) == KGEN_FLOAT32 &&
           PyArray_CHKFLAGS(as_array(object), flags);
}

// False if a signal's handler has raised an exception. The model has then seen only some of the samples.
static bool run(Engine* engine, void* x, void* y, npy_intp n) {
    if (n <= engine->brief) return engine->process(engine->memory, x, y, n), true;
    Watch watch;
    watch.listen();
    {
        WithoutGil released(true);
        const npy_intp piece = 1024 * (engine->brief / 16 + 1);  // some milliseconds
        for (npy_intp i = 0; i < n && !watch.poll(); i += piece)
            engine->process(engine->memory, static_cast<float*>(x) + i * engine->inputs,
                            static_cast<float*>(y) + i * engine->outputs, n - i < piece ? n - i : piece);
    }
    if (!watch.stopped()) return true;
    watch.raise();
    return false;
}

// process_stream(engine: bytes, x, out or None) gives the result, or None for Python to convert or refuse.
static PyObject* process(PyObject*, PyObject* const* args, Py_ssize_t) {
    Engine engine;
    memcpy(&engine, PyBytes_AS_STRING(args[0]), sizeof engine);
    if (!is_plain(args[1], NPY_ARRAY_CARRAY_RO)) Py_RETURN_NONE;
    PyArrayObject* x = as_array(args[1]);
    const int given = PyArray_NDIM(x);
    if ((given == 2 ? PyArray_DIM(x, 1) : given == 1) != engine.inputs) Py_RETURN_NONE;

    const int ndim = given == 1 && engine.outputs == 1 ? 1 : 2;
    const npy_intp n = PyArray_DIM(x, 0), shape[] = {n, engine.outputs};
    PyObject* out = args[2];
    if (out == Py_None) {
        if (!(out = PyArray_SimpleNew(ndim, shape, NPY_FLOAT))) return nullptr;
    } else {
        PyArrayObject* y = as_array(out);
        if (!is_plain(out, NPY_ARRAY_CARRAY) || PyArray_NDIM(y) != ndim ||
            !PyArray_CompareLists(PyArray_DIMS(y), shape, ndim))
            Py_RETURN_NONE;
        const char *from = PyArray_BYTES(x), *to = PyArray_BYTES(y);
        const bool in_place = from == to && engine.outputs <= engine.inputs;
        if (!in_place && from < to + PyArray_NBYTES(y) && to < from + PyArray_NBYTES(x)) Py_RETURN_NONE;
        Py_INCREF(out);
    }
    if (!in_default_mode<run>(&engine, PyArray_DATA(x), PyArray_DATA(as_array(out)), n)) Py_CLEAR(out);
    return out;
}

}  // namespace stream
