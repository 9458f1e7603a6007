// Calling a routine on NumPy arrays and numbers. Anything unusual is declined, for Python to convert.
#pragma once
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include "allocate.h"
#include "pool.h"
#include "routine.h"

constexpr int NOT_FLOAT = -1;

inline PyArrayObject* as_array(PyObject* object) { return reinterpret_cast<PyArrayObject*>(object); }

static int storage_of(PyArray_Descr* type) {
    if (!PyArray_ISNBO(type->byteorder)) return NOT_FLOAT;
    switch (type->type_num) {
        case NPY_HALF: return KGEN_FLOAT16;
        case NPY_FLOAT: return KGEN_FLOAT32;
        case NPY_DOUBLE: return KGEN_FLOAT64;
        default: return strcmp(type->typeobj->tp_name, "ml_dtypes.bfloat16") ? NOT_FLOAT : KGEN_BFLOAT16;
    }
}

static bool describe(PyObject* object, kgen_array* port) {
    if (PyArray_CheckExact(object)) {
        PyArrayObject* array = as_array(object);
        *port = {PyArray_BYTES(array), storage_of(PyArray_DESCR(array)), PyArray_NDIM(array),
                 reinterpret_cast<int64_t*>(PyArray_DIMS(array)), reinterpret_cast<int64_t*>(PyArray_STRIDES(array))};
        return port->storage != NOT_FLOAT && PyArray_ISALIGNED(array);
    }
    if (Py_IS_TYPE(object, &PyDoubleArrType_Type))
        *port = {reinterpret_cast<char*>(&PyArrayScalar_VAL(object, Double)), KGEN_FLOAT64, 0, nullptr, nullptr};
    else if (Py_IS_TYPE(object, &PyFloatArrType_Type))
        *port = {reinterpret_cast<char*>(&PyArrayScalar_VAL(object, Float)), KGEN_FLOAT32, 0, nullptr, nullptr};
    else
        return false;
    return true;
}

inline bool is_number(PyObject* object) { return PyFloat_CheckExact(object) || PyLong_CheckExact(object); }

inline bool has_shape(const kgen_array& array, int ndim, const int64_t* shape) {
    if (array.ndim != ndim) return false;
    for (int axis = 0; axis < ndim; axis++)
        if (array.shape[axis] != shape[axis]) return false;
    return true;
}

inline bool repeats(const kgen_array& array) {
    for (int axis = 0; axis < array.ndim; axis++)
        if (array.shape[axis] > 1 && array.strides[axis] == 0) return true;
    return false;
}

// Whether the spans of memory meet.
static bool overlap(const kgen_array& a, const kgen_array& b) {
    auto bound = [](const kgen_array& array, bool upper) {
        char* place = array.data + (upper ? item_size(array.storage) : 0);
        for (int axis = 0; axis < array.ndim; axis++)
            if ((array.strides[axis] > 0) == upper) place += (array.shape[axis] - 1) * array.strides[axis];
        return uintptr_t(place);
    };
    return bound(a, false) < bound(b, true) && bound(b, false) < bound(a, true);
}

static bool coincide(const kgen_array& a, const kgen_array& b) {
    if (a.data != b.data || a.storage != b.storage || !has_shape(a, b.ndim, b.shape)) return false;
    for (int axis = 0; axis < a.ndim; axis++)
        if (a.strides[axis] != b.strides[axis]) return false;
    return true;
}

// Whether writing the outputs a vector at a time could change an element that is still to be read.
static bool hazardous(const Routine* routine, const kgen_array* ports) {
    for (int output = routine->inputs; output < routine->ports(); output++) {
        if (repeats(ports[output])) return true;
        for (int other = 0; other < output; other++) {
            bool in_place = other < routine->inputs && coincide(ports[output], ports[other]);
            if (!in_place && overlap(ports[output], ports[other])) return true;
        }
    }
    return false;
}

// One call's operands, and the type and shape of its results.
struct Call {
    Routine* routine;
    PyObject* const* operands;
    kgen_array* ports;
    int storage = NOT_FLOAT;
    PyArray_Descr* half_type = nullptr;  // borrowed from an operand, because bfloat16 has no fixed number
    int ndim = 0;
    int64_t shape[MAX_DIMS];

    Call(Routine* routine, PyObject* const* operands, kgen_array* ports)
        : routine(routine), operands(operands), ports(ports) {}

    bool read_inputs(double* cells) {
        bool numbers = false;
        for (int i = 0; i < routine->inputs; i++) {
            if (is_number(operands[i])) numbers = true;
            else if (describe(operands[i], ports + i)) promote(operands[i], ports[i].storage);
            else return false;
        }
        if (storage == NOT_FLOAT) storage = KGEN_FLOAT64;
        for (int i = 0; numbers && i < routine->inputs; i++)
            if (is_number(operands[i]) && !hold_number(operands[i], storage, cells + i, ports + i)) return false;
        ndim = most_dims(ports, routine->inputs);
        return broadcast(ports, routine->inputs, ndim, shape);
    }

    bool accept_outputs(PyObject* const* outputs) {
        for (int i = 0; i < routine->outputs; i++) {
            kgen_array& port = ports[routine->inputs + i];
            if (!PyArray_CheckExact(outputs[i]) || !describe(outputs[i], &port)) return false;
            if (port.storage != storage || !has_shape(port, ndim, shape)) return false;
            if (!PyArray_ISWRITEABLE(as_array(outputs[i]))) return false;
        }
        return !hazardous(routine, ports);
    }

    PyObject* new_output(int output) {
        int first = routine->gradients ? routine->inputs - routine->outputs + output : 0;
        int dims = routine->gradients ? ports[first].ndim : ndim;
        const int64_t* extents = routine->gradients ? ports[first].shape : shape;
        PyArrayObject* like = nullptr;  // an input whose order of axes in memory is worth keeping
        for (int i = first; dims > 1 && !like && i < routine->inputs; i++)
            if (has_shape(ports[i], dims, extents) && !repeats(ports[i])) like = as_array(operands[i]);
        PyArray_Descr* owned =
            half_type ? half_type : PyArray_DescrFromType(storage == KGEN_FLOAT32 ? NPY_FLOAT : NPY_DOUBLE);
        Py_XINCREF(half_type);
        PyObject* array = like && !PyArray_IS_C_CONTIGUOUS(like)
                              ? PyArray_NewLikeArray(like, NPY_KEEPORDER, owned, 0)
                              : PyArray_NewFromDescr(&PyArray_Type, owned, dims, (const npy_intp*)extents,
                                                     nullptr, nullptr, 0, nullptr);
        if (array) describe(array, ports + routine->inputs + output);
        return array;
    }

    void promote(PyObject* operand, int own) {
        if (own + storage == KGEN_FLOAT16 + KGEN_BFLOAT16 && storage != NOT_FLOAT) own = KGEN_FLOAT32;  // one of each
        if (own <= storage) return;
        storage = own;
        half_type = own < KGEN_FLOAT32 ? PyArray_DESCR(as_array(operand)) : nullptr;
    }
};

// The results, or NotImplemented. `out` is null, an array, or a tuple of them.
static PyObject* call(Routine* routine, PyObject* const* operands, PyObject* out) {
    Call call(routine, operands, ON_STACK(kgen_array, routine->ports()));
    if (!call.read_inputs(ON_STACK(double, routine->inputs)))
        return PyErr_Occurred() ? nullptr : Py_NewRef(Py_NotImplemented);

    if (out && out != Py_None) {
        bool many = PyTuple_CheckExact(out);
        if (many != bool(routine->several) || (many && PyTuple_GET_SIZE(out) != routine->outputs) ||
            !call.accept_outputs(many ? PySequence_Fast_ITEMS(out) : &out))
            Py_RETURN_NOTIMPLEMENTED;
        return run(routine, call.ports, pool::parallel_for, PYTHON) ? nullptr : Py_NewRef(out);
    }

    PyObject *result = nullptr, **arrays = &result;
    if (routine->several) {
        if (!(result = PyTuple_New(routine->outputs))) return nullptr;
        arrays = &PyTuple_GET_ITEM(result, 0);
    }
    double bytes = double(count_of(call.ndim, call.shape)) * item_size(call.storage);
    bool good = outputs::allocating(routine->outputs, bytes, [&] {
        for (int i = 0; i < routine->outputs; i++)
            if (!(arrays[i] = call.new_output(i))) return false;
        return true;
    });
    good = good && run(routine, call.ports, pool::parallel_for, PYTHON) == 0;
    for (int i = 0; good && i < routine->outputs; i++)
        if (PyArray_NDIM(as_array(arrays[i])) == 0) good = (arrays[i] = PyArray_Return(as_array(arrays[i])));
    if (!good) Py_CLEAR(result);
    return result;
}

// routine.call(operands, out)
static PyObject* call_on_tuple(Routine* routine, PyObject* const* args, Py_ssize_t count) {
    if (count != 2 || !PyTuple_Check(args[0]) || PyTuple_GET_SIZE(args[0]) != routine->inputs)
        return PyErr_Format(PyExc_TypeError, "call takes a tuple of %d operands, and out", routine->inputs);
    return call(routine, PySequence_Fast_ITEMS(args[0]), args[1]);
}
