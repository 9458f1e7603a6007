// Calling a routine on PyTorch's CPU tensors, through their Python methods, so that no PyTorch header is needed.
// Anything unusual is declined, for kgen.torch to route: other tensors, tracing and transforms.
#pragma once
#include "arrays.h"

namespace tensors {

// What kgen.torch hands over.
static PyObject *types, *dtypes, *empty_like, *grad_enabled, *watchers, *forward_ad, *record;
static kgen_parallel_for parallel_for;

enum Name { DTYPE, IS_CPU, IS_NEG, REQUIRES_GRAD, DATA_PTR, SHAPE, STRIDE, DUAL_LEVEL, NAMES };
static PyObject *names[NAMES], *dtype_keyword;

constexpr int MAX_AXES = 8;
constexpr size_t FRESH_BYTES = 32 << 20, PAGE = 64 << 10;

struct Owned {
    PyObject* object;
    Owned(PyObject* object) : object(object) {}
    Owned(const Owned&) = delete;
    ~Owned() { Py_XDECREF(object); }
    operator PyObject*() const { return object; }
};

inline Owned attribute(PyObject* object, Name name) { return PyObject_GetAttr(object, names[name]); }
inline Owned method(PyObject* object, Name name) { return PyObject_CallMethodNoArgs(object, names[name]); }

// The place of this very object in a tuple, or -1.
static int place_of(const void* object, PyObject* tuple) {
    int place = int(PyTuple_GET_SIZE(tuple));
    while (place-- && PyTuple_GET_ITEM(tuple, place) != object) {}
    return place;
}

// Whether nothing traces, transforms or watches PyTorch's operations.
static bool is_eager() {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(watchers); i++) {
        Owned answer = PyObject_CallNoArgs(PyTuple_GET_ITEM(watchers, i));
        if (!answer || PyObject_IsTrue(answer)) return false;
    }
    Owned level = attribute(forward_ad, DUAL_LEVEL);
    return level && PyLong_AsLong(level) < 0;
}

// Sparse, nested and wrapped tensors raise an error here. Autograd's zeros and freed tensors have no address.
static bool locate(PyObject* tensor, kgen_array* port, int64_t* room) {
    Owned address = method(tensor, DATA_PTR);
    Owned shape = address ? PyObject_GetAttr(tensor, names[SHAPE]) : nullptr;
    Owned strides = shape ? PyObject_CallMethodNoArgs(tensor, names[STRIDE]) : nullptr;
    if (!strides || PyTuple_GET_SIZE(shape.object) > MAX_AXES) return false;
    int ndim = int(PyTuple_GET_SIZE(shape.object)), storage = place_of(attribute(tensor, DTYPE), dtypes);
    *port = {static_cast<char*>(PyLong_AsVoidPtr(address)), storage, ndim, room, room + MAX_AXES};
    return port->data && storage >= 0 && read_integers(shape, ndim, 1, room) &&
           read_integers(strides, ndim, item_size(storage), room + MAX_AXES);
}

// One call's inputs. Ports that are left without data are numbers.
struct Inputs {
    Routine* routine;
    PyObject* const* objects;
    kgen_array* ports;
    int64_t* room;  // for each port's shape and strides
    int storage = NOT_FLOAT;
    bool mixed = false, numbers = false, recorded = false;

    bool read() {
        for (int i = 0; i < routine->inputs; i++)
            if (!types || (!is_number(objects[i]) && place_of(Py_TYPE(objects[i]), types) < 0)) return false;
        if (!is_eager()) return false;
        bool recording = Owned(PyObject_CallNoArgs(grad_enabled)) != Py_False;
        for (int i = 0; i < routine->inputs; i++) {
            ports[i] = {};
            numbers |= is_number(objects[i]);
            if (is_number(objects[i])) continue;
            if (attribute(objects[i], IS_CPU) != Py_True || method(objects[i], IS_NEG) != Py_False ||
                !place(objects[i], i))
                return false;
            recorded |= recording && attribute(objects[i], REQUIRES_GRAD) != Py_False;
            mixed |= storage != NOT_FLOAT && storage != ports[i].storage;
            storage = ports[i].storage;
        }
        return storage != NOT_FLOAT;
    }

    bool place(PyObject* tensor, int port) { return locate(tensor, ports + port, room + 2 * MAX_AXES * port); }
};

// The room lies in the caller's frame.
#define INPUTS(routine, objects)                                     \
    Inputs{routine, objects, ON_STACK(kgen_array, routine->ports()), \
           ON_STACK(int64_t, 2 * MAX_AXES * routine->ports())}

// The first input that has the shape of the results, as in kgen.torch.kernels.allocate, or -1.
static int find_whole(int count, const kgen_array* ports) {
    int64_t shape[MAX_AXES];
    int ndim = most_dims(ports, count);
    if (!broadcast(ports, count, ndim, shape)) return -1;
    for (int i = 0; i < count; i++)
        if (ports[i].data && has_shape(ports[i], ndim, shape)) return i;
    return -1;
}

// A block this large comes straight from the system, and faulting in small pages would take longer than the kernel.
static void ask_for_huge_pages(const kgen_array& output) {
    size_t bytes = count_of(output.ndim, output.shape) * item_size(output.storage);
    uintptr_t start = (uintptr_t(output.data) + PAGE) & -PAGE;
    if (bytes >= FRESH_BYTES) host::ask_for_huge_pages(reinterpret_cast<void*>(start), (bytes - PAGE) & -PAGE);
}

static PyObject* decline() {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_RuntimeError)) return nullptr;
    PyErr_Clear();
    Py_RETURN_NOTIMPLEMENTED;
}

// A tuple of the results, or NotImplemented. In a backward pass, `likes` has the operand of each gradient.
static PyObject* compute(Inputs& inputs, int storage, PyObject* const* likes) {
    Routine* routine = inputs.routine;
    kgen_array* ports = inputs.ports;
    int count = routine->inputs, whole = find_whole(count, ports);
    if (whole < 0 || storage < 0 || inputs.recorded) return decline();
    double* cells = ON_STACK(double, count);
    for (int i = 0; i < count; i++)
        if (!ports[i].data && !hold_number(inputs.objects[i], storage, cells + i, ports + i)) return nullptr;

    Owned results = PyTuple_New(routine->outputs);
    if (!results) return nullptr;
    PyObject* keywords = likes || storage == ports[whole].storage ? nullptr : dtype_keyword;
    for (int i = 0; i < routine->outputs; i++) {
        PyObject* arguments[] = {likes ? likes[i] : inputs.objects[whole], PyTuple_GET_ITEM(dtypes, storage)};
        PyObject* output = PyObject_Vectorcall(empty_like, arguments, 1, keywords);
        if (!output) return nullptr;
        PyTuple_SET_ITEM(results.object, i, output);
        if (!inputs.place(output, count + i)) return decline();
        ask_for_huge_pages(ports[count + i]);
    }
    return run(routine, ports, parallel_for, PYTHON) ? nullptr : Py_NewRef(results);
}

// What a method of the Activation `f` gives for positional arguments, or NotImplemented.
static PyObject* apply(PyObject* f, Routine* routine, PyObject* const* arguments) {
    Inputs inputs = INPUTS(routine, arguments);
    if (!inputs.read() || inputs.mixed || (inputs.numbers && routine->gradients)) return decline();
    if (inputs.recorded && !inputs.numbers && !routine->several) {
        PyObject** all = ON_STACK(PyObject*, 1 + routine->inputs);
        all[0] = f;
        memcpy(all + 1, arguments, routine->inputs * sizeof(PyObject*));
        return PyObject_Vectorcall(record, all, 1 + routine->inputs, nullptr);
    }
    PyObject* const* likes = routine->gradients ? arguments + routine->inputs - routine->outputs : nullptr;
    Owned results = compute(inputs, inputs.storage, likes);
    bool one = results && results != Py_NotImplemented && !routine->several;
    return Py_XNewRef(one ? PyTuple_GET_ITEM(results.object, 0) : results.object);
}

// routine.on_tensors(inputs, dtype, likes or None)
static PyObject* call_on_tuple(Routine* routine, PyObject* const* args, Py_ssize_t count) {
    if (count != 3 || !PyTuple_Check(args[0]) || PyTuple_GET_SIZE(args[0]) != routine->inputs ||
        (args[2] != Py_None && !(PyList_Check(args[2]) && PyList_GET_SIZE(args[2]) == routine->outputs)))
        return PyErr_Format(PyExc_TypeError, "on_tensors takes %d inputs, a type and a list", routine->inputs);
    Inputs inputs = INPUTS(routine, &PyTuple_GET_ITEM(args[0], 0));
    if (!inputs.read()) return decline();
    return compute(inputs, place_of(args[1], dtypes), args[2] == Py_None ? nullptr : PySequence_Fast_ITEMS(args[2]));
}

// use_torch(parallel_for, types, dtypes, watchers, empty_like, is_grad_enabled, forward_ad, record)
static PyObject* use_torch(PyObject*, PyObject* args) {
    const char* texts[NAMES] = {"dtype",    "is_cpu", "is_neg", "requires_grad",
                                "data_ptr", "shape",  "stride", "_current_level"};
    for (int name = 0; name < NAMES; name++)
        if (!(names[name] = PyUnicode_InternFromString(texts[name]))) return nullptr;
    unsigned long long hook;
    PyObject* accepted;
    if (!(dtype_keyword = PyTuple_Pack(1, names[DTYPE])) ||
        !PyArg_ParseTuple(args, "KO!O!O!OOOO", &hook, &PyTuple_Type, &accepted, &PyTuple_Type, &dtypes, &PyTuple_Type,
                          &watchers, &empty_like, &grad_enabled, &forward_ad, &record))
        return nullptr;
    Py_INCREF(args);  // for good: it owns what was just borrowed
    parallel_for = reinterpret_cast<kgen_parallel_for>(hook);
    types = accepted;
    Py_RETURN_NONE;
}

}  // namespace tensors
