// A Python method costs more than a kernel on a few hundred elements, so the calls of an Activation start here.
// Its `_shortcuts` has a dict for each method, from a way of calling (the number of positional arguments, then any
// keywords but `out`) to a routine, or to a layout of stacks.h. Whatever misses, or is declined, goes to the method
// as Python defines it.
#pragma once
#include "stacks.h"
#include "tensors.h"

namespace shortcuts {

enum Method { CALL, VALUE_AND_GRAD, VJP, METHODS };  // as in kgen/api/activation.py

static PyObject *attribute, *out_keyword, *originals[METHODS];

static PyObject* attempt(Method method, PyObject* self, PyObject* key, PyObject* const* operands, PyObject* out) {
    PyObject* tables = key ? PyObject_GetAttr(self, attribute) : nullptr;
    PyObject* found = tables ? PyDict_GetItem(PyTuple_GET_ITEM(tables, method), key) : nullptr;
    bool stacked = found && PyTuple_CheckExact(found);
    Routine* routine = stacked ? nullptr : reinterpret_cast<Routine*>(found);
    bool positional = key && PyLong_CheckExact(key);
    Py_XDECREF(key);
    if (!tables) return nullptr;
    PyObject* result = routine   ? call(routine, operands, out)
                       : stacked ? stacks::call(found, operands, out)
                                 : Py_NewRef(Py_NotImplemented);
    if (routine && result == Py_NotImplemented && positional && !out)
        Py_SETREF(result, tensors::apply(self, routine, operands));
    Py_DECREF(tables);
    return result;
}

// `values` are the positional arguments and then those of the keywords.
static PyObject* attempt(Method method, PyObject* self, PyObject* const* values, Py_ssize_t positional,
                         PyObject* const* keywords, Py_ssize_t named) {
    PyObject* out = nullptr;
    if (named && method != VJP && keywords[named - 1] == out_keyword) out = values[positional + --named];
    if (!named) return attempt(method, self, PyLong_FromSsize_t(positional), values, out);
    PyObject* key = PyTuple_New(1 + named);
    for (Py_ssize_t i = 0; key && i <= named; i++)
        PyTuple_SET_ITEM(key, i, i ? Py_NewRef(keywords[i - 1]) : PyLong_FromSsize_t(positional));
    return attempt(method, self, key, values, out);
}

static PyObject* finish(Method method, PyObject* result, PyObject* self, PyObject* const* values,
                        Py_ssize_t positional, PyObject* names, PyObject* dict) {
    if (result != Py_NotImplemented) return result;
    Py_DECREF(result);
    Py_ssize_t count = positional + (names ? PyTuple_GET_SIZE(names) : 0);
    PyObject** all = ON_STACK(PyObject*, count + 1);
    all[0] = self;
    for (Py_ssize_t i = 0; i < count; i++) all[i + 1] = values[i];
    return dict ? PyObject_VectorcallDict(originals[method], all, positional + 1, dict)
                : PyObject_Vectorcall(originals[method], all, positional + 1, names);
}

constexpr Py_ssize_t MAX_ARGUMENTS = 1 << 14;  // keeps `f(*huge_array)` off the stack
static PyObject* too_many() { return PyErr_Format(PyExc_TypeError, "too many arguments"); }

template <Method method>
PyObject* on_method(PyObject* self, PyObject* const* values, Py_ssize_t positional, PyObject* names) {
    if (positional > MAX_ARGUMENTS) return too_many();
    PyObject* result = names ? attempt(method, self, values, positional, &PyTuple_GET_ITEM(names, 0), Py_SIZE(names))
                             : attempt(method, self, values, positional, nullptr, 0);
    return finish(method, result, self, values, positional, names, nullptr);
}

static PyObject* on_call(PyObject* self, PyObject* args, PyObject* kwargs) {
    Py_ssize_t positional = PyTuple_GET_SIZE(args), named = kwargs ? PyDict_GET_SIZE(kwargs) : 0;
    if (positional + named > MAX_ARGUMENTS) return too_many();
    PyObject **values = &PyTuple_GET_ITEM(args, 0), **keywords = nullptr;
    if (named) {
        PyObject** all = ON_STACK(PyObject*, positional + 2 * named);
        for (Py_ssize_t i = 0; i < positional; i++) all[i] = values[i];
        values = all;
        keywords = all + positional + named;
        for (Py_ssize_t i = 0, cursor = 0; i < named; i++)
            PyDict_Next(kwargs, &cursor, keywords + i, all + positional + i);
    }
    PyObject* result = attempt(CALL, self, values, positional, keywords, named);
    return finish(CALL, result, self, values, positional, nullptr, kwargs);
}

// install(cls, (the three methods), doc of value_and_grad, doc of vjp), once. `cls.__call__` stays in place for
// tools that read Python code, such as torch.compile.
static PyObject* install(PyObject*, PyObject* args) {
    static PyMethodDef methods[] = {
        {"value_and_grad", reinterpret_cast<PyCFunction>(on_method<VALUE_AND_GRAD>), METH_FASTCALL | METH_KEYWORDS},
        {"vjp", reinterpret_cast<PyCFunction>(on_method<VJP>), METH_FASTCALL | METH_KEYWORDS},
    };
    static bool begun;
    if (__atomic_exchange_n(&begun, true, __ATOMIC_RELAXED)) Py_RETURN_NONE;
    PyTypeObject* cls;
    if (!PyArg_ParseTuple(args, "O!(OOO)ss", &PyType_Type, &cls, originals, originals + 1, originals + 2,
                          &methods[0].ml_doc, &methods[1].ml_doc) ||
        !(attribute = PyUnicode_InternFromString("_shortcuts")) || !(out_keyword = PyUnicode_InternFromString("out")))
        return nullptr;
    Py_INCREF(args);  // for good: it owns what was just borrowed
    for (PyMethodDef& method : methods) {
        PyObject* descriptor = PyDescr_NewMethod(cls, &method);
        if (!descriptor || PyObject_SetAttrString(reinterpret_cast<PyObject*>(cls), method.ml_name, descriptor))
            return nullptr;
    }
    cls->tp_call = on_call;
    Py_RETURN_NONE;
}

}  // namespace shortcuts
