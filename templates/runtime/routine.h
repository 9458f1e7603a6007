// A routine is one request's kernels, for every type and layout. Each variant is compiled on first need.
#pragma once
#include <Python.h>

#include "halves.h"

constexpr int64_t RELEASE_GIL_WORK = 1 << 14;  // shorter calls take less time than handing the GIL over

struct Variant {
    const Variant* next;
    Entry entry;
    double cost;
    bool is_steady;  // whether no input costs much more than that
    // Followed by a storage for each port, and then an access for each.
};

struct Routine {
    PyObject_HEAD
    PyObject* compile;  // (storages, accesses) -> (address, cost, is_steady)
    int inputs, outputs;
    int several;   // whether calls give a tuple
    int gradients;  // whether outputs have the shapes of the last inputs
    const Variant* variants;

    int ports() const { return inputs + outputs; }
};

// Who calls, which says how to reach Python and what becomes of an exception.
enum Caller { PYTHON, UFUNC, FOREIGN };

template <typename Raise>
int fail(Caller caller, Raise raise) {
    PyGILState_STATE gil = PyGILState_Ensure();
    raise();
    if (caller == FOREIGN) PyErr_WriteUnraisable(nullptr);
    PyGILState_Release(gil);
    return 1;
}

static int fail(Caller caller, PyObject* type, const char* message) {
    return fail(caller, [&] { PyErr_SetString(type, message); });
}

static const Variant* add_variant(Routine* routine, const unsigned char* key) {
    if (PyErr_Occurred()) return nullptr;  // NumPy goes on calling a loop that has failed
    Py_ssize_t ports = routine->ports();
    PyObject* result = PyObject_CallFunction(routine->compile, "y#y#", key, ports, key + ports, ports);
    unsigned long long address;
    double cost;
    int is_steady = false;
    bool compiled = result && PyArg_ParseTuple(result, "Kd|p", &address, &cost, &is_steady);
    Py_XDECREF(result);
    if (!compiled) return nullptr;
    Variant* variant = static_cast<Variant*>(malloc(sizeof(Variant) + 2 * ports));
    if (!variant) return PyErr_NoMemory(), nullptr;
    *variant = {nullptr, reinterpret_cast<Entry>(address), cost, bool(is_steady)};
    memcpy(variant + 1, key, 2 * ports);
    // Neither readers nor, in free-threaded Python, other writers hold a lock.
    while (!__atomic_compare_exchange_n(&routine->variants, &variant->next, variant, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED)) {}
    return variant;
}

static const Variant* find_variant(Routine* routine, const unsigned char* key, Caller caller) {
    const Variant* variant = __atomic_load_n(&routine->variants, __ATOMIC_ACQUIRE);
    for (; variant; variant = variant->next) {
        const unsigned char* own = reinterpret_cast<const unsigned char*>(variant + 1);
        int same = 0, length = 2 * routine->ports();
        while (same < length && own[same] == key[same]) same++;  // too short for memcmp to pay
        if (same == length) return variant;
    }
    PyGILState_STATE gil = PyGILState_Ensure();
    variant = add_variant(routine, key);
    if (!variant) fail(caller, [] {});
    PyGILState_Release(gil);
    return variant;
}

static void fill_with_zeros(const kgen_array& array) {
    if (count_of(array.ndim, array.shape) == 0) return;
    Loops loops{1, ON_STACK(int64_t, 2 * (array.ndim + 1))};
    loops.arrange(&array, array.ndim, array.shape);
    scatter(nullptr, loops, 0, array);
}

static int run(Routine* routine, const kgen_array* arrays, kgen_parallel_for parallel_for, Caller caller) {
    int ports = routine->ports(), ndim = most_dims(arrays, ports);
    int64_t shape[MAX_DIMS];
    if (ndim > MAX_DIMS || !broadcast(arrays, ports, ndim, shape))
        return fail(caller, PyExc_ValueError, "operands could not be broadcast together");
    int64_t total = count_of(ndim, shape);
    if (total == 0) {
        for (int port = routine->inputs; port < ports; port++) fill_with_zeros(arrays[port]);  // empty sums
        return 0;
    }
    Loops loops{ports, ON_STACK(int64_t, (ndim + 1) * (ports + 1))};
    loops.arrange(arrays, ndim, shape);

    unsigned char *key = ON_STACK(unsigned char, 2 * ports), *accesses = key + ports;
    for (int port = 0; port < ports; port++) {
        const kgen_array& array = arrays[port];
        bool moves = loops.strides(0)[port] != 0;
        key[port] = static_cast<unsigned char>(array.storage);
        if (port < routine->inputs) accesses[port] = moves ? EACH : UNIFORM;
        else accesses[port] = count_of(array.ndim, array.shape) == total ? EACH : moves ? ACCUMULATE : SUM;
    }
    const Variant* variant = find_variant(routine, key, caller);
    if (!variant) return 1;

    Watch watch;
    bool done;
    {
        // This covers every call that shares its work, as it must: kernels may call Python on any thread.
        WithoutGil released(total * variant->cost >= RELEASE_GIL_WORK);
        int half = halves::varying_input(arrays, routine->inputs, ports, total);
        if (half >= 0 && accesses[half] == EACH && variant->is_steady && variant->cost > halves::COST)
            done = halves::run(arrays, ports, half, variant->entry, ndim, shape, parallel_for, watch);
        else
            done = Job::run(arrays, loops, accesses, variant->entry, total, variant->cost, parallel_for, watch);
    }
    if (watch.stopped()) return fail(caller, [&] { watch.raise(); });
    return done ? 0 : fail(caller, PyExc_MemoryError, "kgen could not get memory or threads for a call");
}

// A Python number takes the working type, which only the arrays decide.
static bool hold_number(PyObject* number, int storage, double* cell, kgen_array* array) {
    double value = PyFloat_AsDouble(number);
    if (value == -1 && PyErr_Occurred()) return false;
    int working = storage == KGEN_FLOAT64 ? KGEN_FLOAT64 : KGEN_FLOAT32;
    *array = {reinterpret_cast<char*>(cell), working, 0, nullptr, nullptr};
    if (working == KGEN_FLOAT64) *cell = value;
    else in_default_mode<store>(value, working, array->data);
    return true;
}

static bool read_integers(PyObject* tuple, int count, int64_t scale, int64_t* integers) {
    if (!PyTuple_Check(tuple) || PyTuple_GET_SIZE(tuple) != count)
        return PyErr_SetString(PyExc_TypeError, "shape and strides must be tuples of one length"), false;
    for (int i = 0; i < count; i++) integers[i] = scale * PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i));
    return !PyErr_Occurred();
}

// routine.run(parallel_for, *ports), on the memory of another library's arrays.
static PyObject* run_on_addresses(Routine* routine, PyObject* const* args, Py_ssize_t count) {
    int ports = routine->ports(), widest = KGEN_FLOAT32;
    if (count != 1 + ports) return PyErr_Format(PyExc_TypeError, "run takes a hook and %d ports", ports);
    auto parallel_for = reinterpret_cast<kgen_parallel_for>(PyLong_AsVoidPtr(*args++));
    kgen_array* arrays = ON_STACK(kgen_array, ports);
    for (int port = 0; port < ports; port++) {
        if (port < routine->inputs && !PyTuple_Check(args[port])) continue;
        if (!PyTuple_Check(args[port]) || PyTuple_GET_SIZE(args[port]) != 4)
            return PyErr_Format(PyExc_TypeError, "a port is (address, storage, shape, strides)");
        PyObject** fields = PySequence_Fast_ITEMS(args[port]);
        char* data = static_cast<char*>(PyLong_AsVoidPtr(fields[0]));
        int storage = int(PyLong_AsLong(fields[1])), ndim = PyTuple_Check(fields[2]) ? int(Py_SIZE(fields[2])) : 0;
        int64_t *shape = ON_STACK(int64_t, 2 * ndim), *strides = fields[3] == Py_None ? nullptr : shape + ndim;
        if (!read_integers(fields[2], ndim, 1, shape)) return nullptr;
        if (strides && !read_integers(fields[3], ndim, item_size(storage), strides)) return nullptr;
        arrays[port] = {data, storage, ndim, shape, strides};
        if (storage > widest) widest = storage;
    }
    double* cells = ON_STACK(double, routine->inputs);
    for (int port = 0; port < routine->inputs; port++)
        if (!PyTuple_Check(args[port]) && !hold_number(args[port], widest, cells + port, arrays + port))
            return nullptr;
    if (run(routine, arrays, parallel_for, PYTHON)) return nullptr;
    Py_RETURN_NONE;
}
