// Calling a routine on vector operands, with its results stacked in one array, and summed if asked.
// Anything unusual is declined, for Python to convert. kgen/api/stacks.py makes the layouts.
#pragma once
#include "arrays.h"

namespace stacks {

// A layout is a tuple: a routine, three lists of 64-bit integers as bytes, a function and a bytearray.
enum Field {
    ROUTINE,
    SIZES,  // each operand's number of components, or 0 if it is no vector
    SHAPE,  // the leading axes of the result
    CELLS,  // for each place along those, the routine's output that belongs there, or -1 for zeros
    COMPILE_PACKED,  // gives the address of the kernel's packed form, or 0 if it has none
    COMPILED,        // room for what `one_system` runs
};

struct Integers {
    const int64_t* at;
    int count;
    Integers(PyObject* layout, Field field)
        : at(reinterpret_cast<int64_t*>(PyBytes_AS_STRING(PyTuple_GET_ITEM(layout, field)))),
          count(int(PyBytes_GET_SIZE(PyTuple_GET_ITEM(layout, field)) / sizeof(int64_t))) {}
};

// As Call::read_inputs, with a port for each component of a vector.
static bool read_inputs(Call& call, const Integers& sizes, double* cells) {
    int inputs = call.routine->inputs, next = 0;
    PyObject** numbers = ON_STACK(PyObject*, inputs);
    auto read = [&](PyObject* operand) {
        int port = next++;
        if ((numbers[port] = is_number(operand) ? operand : nullptr)) return true;
        return describe(operand, call.ports + port) && (call.promote(operand, call.ports[port].storage), true);
    };
    for (int i = 0; i < sizes.count; i++) {
        PyObject* operand = call.operands[i];
        int64_t size = sizes.at[i];
        if (!size) {
            if (!read(operand)) return false;
        } else if (PyList_CheckExact(operand) || PyTuple_CheckExact(operand)) {
            if (Py_SIZE(operand) != size) return false;
            for (int64_t k = 0; k < size; k++)
                if (!read(PySequence_Fast_ITEMS(operand)[k])) return false;
        } else {
            kgen_array all;
            if (!describe(operand, &all) || !all.ndim || all.shape[0] != size) return false;
            call.promote(operand, all.storage);
            for (int64_t k = 0; k < size; k++, numbers[next++] = nullptr)
                call.ports[next] = {all.data + k * all.strides[0], all.storage, all.ndim - 1, all.shape + 1,
                                    all.strides + 1};
        }
    }
    if (call.storage == NOT_FLOAT) call.storage = KGEN_FLOAT64;
    for (int i = 0; i < inputs; i++)
        if (numbers[i] && !hold_number(numbers[i], call.storage, cells + i, call.ports + i)) return false;
    call.ndim = most_dims(call.ports, inputs);
    return broadcast(call.ports, inputs, call.ndim, call.shape);
}

static bool accepts(const Call& call, PyObject* out, int ndim, const int64_t* shape) {
    kgen_array whole;
    if (!PyArray_CheckExact(out) || !describe(out, &whole) || !PyArray_ISCARRAY(as_array(out))) return false;
    for (int i = 0; i < call.routine->inputs; i++)
        if (overlap(whole, call.ports[i])) return false;
    return whole.storage == call.storage && has_shape(whole, ndim, shape);
}

static PyObject* new_array(const Call& call, int ndim, const int64_t* shape) {
    PyObject* array = nullptr;
    outputs::allocating(1, double(count_of(ndim, shape)) * item_size(call.storage), [&] {
        int number = call.storage == KGEN_FLOAT32 ? NPY_FLOAT : NPY_DOUBLE;
        PyArray_Descr* owned = call.half_type ? call.half_type : PyArray_DescrFromType(number);
        Py_XINCREF(call.half_type);
        const npy_intp* extents = reinterpret_cast<const npy_intp*>(shape);
        array = PyArray_NewFromDescr(&PyArray_Type, owned, ndim, extents, nullptr, nullptr, 0, nullptr);
        return array != nullptr;
    });
    return array;
}

// Each output goes to the first cell that names it, and is copied from there to the others.
static bool fill(Call& call, const Integers& cells, char* data) {
    kgen_array* outputs = call.ports + call.routine->inputs;
    size_t bytes = count_of(call.ndim, call.shape) * item_size(call.storage);
    for (int cell = cells.count; cell--;)
        if (cells.at[cell] >= 0)
            outputs[cells.at[cell]] = {data + cell * bytes, call.storage, call.ndim, call.shape, nullptr};
    if (run(call.routine, call.ports, pool::parallel_for, PYTHON)) return false;
    for (int cell = 0; cell < cells.count; cell++, data += bytes) {
        if (cells.at[cell] < 0) memset(data, 0, bytes);
        else if (outputs[cells.at[cell]].data != data) memcpy(data, outputs[cells.at[cell]].data, bytes);
    }
    return true;
}

// Where the components lie, if each is a single double. Numbers are put into `cells`.
static bool locate_doubles(const Integers& sizes, PyObject* const* operands, double* cells, char** places) {
    for (int i = 0; i < sizes.count; i++) {
        kgen_array all;
        if (sizes.at[i]) {
            if (!describe(operands[i], &all) || all.storage != KGEN_FLOAT64) return false;
            if (!has_shape(all, 1, sizes.at + i)) return false;
            for (int64_t k = 0; k < sizes.at[i]; k++) *places++ = all.data + k * all.strides[0];
        } else if (PyFloat_CheckExact(operands[i]) || Py_IS_TYPE(operands[i], &PyDoubleArrType_Type)) {
            cells[i] = PyFloat_AS_DOUBLE(operands[i]);
            *places++ = reinterpret_cast<char*>(cells + i);
        } else {
            return false;
        }
    }
    return true;
}

struct Compiled {
    Entry entry;
    bool (*packed)(char* const* inputs, double* outputs);  // false where `entry` is needed
};

static const Compiled* compiled(Routine* routine, PyObject* layout) {
    Compiled* kept = reinterpret_cast<Compiled*>(PyByteArray_AS_STRING(PyTuple_GET_ITEM(layout, COMPILED)));
    if (__atomic_load_n(&kept->entry, __ATOMIC_ACQUIRE)) return kept;
    int ports = routine->ports();
    unsigned char* key = ON_STACK(unsigned char, 2 * ports);
    memset(key, KGEN_FLOAT64, ports);
    memset(key + ports, EACH, ports);
    const Variant* variant = find_variant(routine, key, PYTHON);
    PyObject* address = variant ? PyObject_CallNoArgs(PyTuple_GET_ITEM(layout, COMPILE_PACKED)) : nullptr;
    if (!address) return nullptr;
    kept->packed = reinterpret_cast<decltype(kept->packed)>(PyLong_AsVoidPtr(address));
    Py_DECREF(address);
    __atomic_store_n(&kept->entry, variant->entry, __ATOMIC_RELEASE);
    return kept;
}

static bool run_packed(const Compiled& kernel, char* const* inputs, double* outputs) {
    DefaultMode mode;
    return kernel.packed && kernel.packed(inputs, outputs);
}

static bool run_once(const Routine* routine, Entry entry, char** places, double* outputs) {
    // A cache line for each output, since a vector store that straddles two is slow even when it is masked.
    char* lines = ON_STACK(char, 64 * (routine->outputs + 1));
    lines += -uintptr_t(lines) & 63;
    ptrdiff_t* strides = ON_STACK(ptrdiff_t, routine->ports());
    for (int port = 0; port < routine->ports(); port++) strides[port] = sizeof(double);
    for (int output = 0; output < routine->outputs; output++) places[routine->inputs + output] = lines + 64 * output;
    Watch watch;
    {
        Watch::Duty duty(watch);
        entry(places, strides, 1);
    }
    if (watch.stopped()) return watch.raise(), false;
    for (int output = 0; output < routine->outputs; output++) memcpy(outputs + output, lines + 64 * output, 8);
    return true;
}

// What an ODE solver asks for. There are no loops to plan, which on many ports takes as long as the kernel.
static PyObject* one_system(Routine* routine, PyObject* layout, char** places) {
    const Compiled* kernel = compiled(routine, layout);
    double* outputs = ON_STACK(double, routine->outputs);
    if (!kernel || !(run_packed(*kernel, places, outputs) || run_once(routine, kernel->entry, places, outputs)))
        return nullptr;
    Integers shape(layout, SHAPE), cells(layout, CELLS);
    PyObject* result = PyArray_SimpleNew(shape.count, reinterpret_cast<const npy_intp*>(shape.at), NPY_DOUBLE);
    if (!result) return nullptr;
    double* values = static_cast<double*>(PyArray_DATA(as_array(result)));
    for (int cell = 0; cell < cells.count; cell++)
        values[cell] = cells.at[cell] < 0 ? 0 : outputs[cells.at[cell]];
    return PyArray_Return(as_array(result));
}

// The result, or NotImplemented. `summed` has a bit for each axis of the operands that is summed over.
static PyObject* call(PyObject* layout, PyObject* const* operands, PyObject* out, uint64_t summed = 0) {
    Routine* routine = reinterpret_cast<Routine*>(PyTuple_GET_ITEM(layout, ROUTINE));
    Integers sizes(layout, SIZES), leading(layout, SHAPE);
    bool fresh = !out || out == Py_None;
    char** places = ON_STACK(char*, routine->ports());
    if (fresh && locate_doubles(sizes, operands, ON_STACK(double, sizes.count), places))
        return one_system(routine, layout, places);

    // Components are borrowed from their lists, which another thread could change while the kernel runs.
    PyObject** held = ON_STACK(PyObject*, sizes.count);
    bool good = true;
    for (int i = 0; i < sizes.count; i++) {
        bool is_list = sizes.at[i] && PyList_CheckExact(operands[i]);
        good &= (held[i] = is_list ? PyList_AsTuple(operands[i]) : Py_NewRef(operands[i])) != nullptr;
    }
    Call call(routine, held, ON_STACK(kgen_array, routine->ports()));
    PyObject* result = nullptr;
    if (good && read_inputs(call, sizes, ON_STACK(double, routine->inputs))) {
        int64_t* shape = ON_STACK(int64_t, leading.count + call.ndim);
        int ndim = 0;
        for (; ndim < leading.count; ndim++) shape[ndim] = leading.at[ndim];
        for (int axis = 0; axis < call.ndim; axis++) {
            if (summed >> axis & 1) call.shape[axis] = 1;
            else shape[ndim++] = call.shape[axis];
        }
        result = fresh ? new_array(call, ndim, shape) : accepts(call, out, ndim, shape) ? Py_NewRef(out) : nullptr;
        if (result && !fill(call, Integers(layout, CELLS), PyArray_BYTES(as_array(result)))) Py_CLEAR(result);
        if (result && fresh && !ndim) result = PyArray_Return(as_array(result));
    }
    for (int i = 0; i < sizes.count; i++) Py_XDECREF(held[i]);
    return result || PyErr_Occurred() ? result : Py_NewRef(Py_NotImplemented);
}

// call_stacked(layout, operands, out, summed)
static PyObject* call_on_tuple(PyObject*, PyObject* const* args, Py_ssize_t count) {
    if (count != 4 || !PyTuple_Check(args[0]) || !PyTuple_Check(args[1]) ||
        PyTuple_GET_SIZE(args[1]) != Integers(args[0], SIZES).count)
        return PyErr_Format(PyExc_TypeError, "call_stacked takes a layout, its operands, out, and the summed axes");
    return call(args[0], PySequence_Fast_ITEMS(args[1]), args[2], PyLong_AsUnsignedLongLongMask(args[3]));
}

}  // namespace stacks
