// A routine as a real numpy.ufunc.
#pragma once
#include <numpy/ufuncobject.h>

#include "arrays.h"

template <int storage>
void ufunc_loop(char** operands, const npy_intp* extents, const npy_intp* strides, void* data) {
    Routine* routine = static_cast<Routine*>(data);
    int count = routine->ports();
    kgen_array* ports = ON_STACK(kgen_array, count);
    for (int i = 0; i < count; i++)
        ports[i] = {operands[i], storage, 1, reinterpret_cast<const int64_t*>(extents),
                    reinterpret_cast<const int64_t*>(strides + i)};
    if (extents[0] < 2 || !hazardous(routine, ports)) {
        run(routine, ports, pool::parallel_for, UFUNC);
        return;
    }
    // reduce, accumulate and shifted views count on one element being finished before the next begins.
    for (npy_intp n = 0; n < extents[0]; n++) {
        for (int i = 0; i < count; i++) ports[i] = {operands[i] + n * strides[i], storage, 0, nullptr, nullptr};
        if (run(routine, ports, nullptr, UFUNC)) return;
    }
}

// routine.ufunc(name, doc)
static PyObject* make_ufunc(Routine* routine, PyObject* args) {
    constexpr int LOOPS = 3;
    // Without an exact match, NumPy takes the first that fits. Bytes would fit a half, but their results may not.
    static const char types[LOOPS] = {NPY_FLOAT, NPY_HALF, NPY_DOUBLE};
    static PyUFuncGenericFunction loops[LOOPS] = {ufunc_loop<KGEN_FLOAT32>, ufunc_loop<KGEN_FLOAT16>,
                                                  ufunc_loop<KGEN_FLOAT64>};
    const char *name, *doc;
    if (!PyArg_ParseTuple(args, "sz", &name, &doc)) return nullptr;
    int ports = routine->ports();
    void** data = static_cast<void**>(PyArray_malloc(LOOPS * (sizeof(void*) + ports)));
    if (!data) return PyErr_NoMemory();
    char* signatures = reinterpret_cast<char*>(data + LOOPS);
    for (int loop = 0; loop < LOOPS; loop++) {
        data[loop] = routine;
        memset(signatures + loop * ports, types[loop], ports);
    }
    PyObject* ufunc = PyUFunc_FromFuncAndData(loops, data, signatures, LOOPS, routine->inputs, routine->outputs,
                                              PyUFunc_None, name, doc, 0);
    if (!ufunc) return PyArray_free(data), nullptr;
    // The ufunc copies nothing that it was given, but releases these two when it dies.
    PyUFuncObject* fields = reinterpret_cast<PyUFuncObject*>(ufunc);
    fields->ptr = data;
    if (!(fields->obj = PyTuple_Pack(2, routine, args))) Py_CLEAR(ufunc);
    return ufunc;
}
