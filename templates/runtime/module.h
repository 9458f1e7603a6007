// The body of the cffi module: what Python sees of the runtime.
#pragma once
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include "shortcuts.h"
#include "stream.h"
#include "ufunc.h"

// Routine(compile, inputs, outputs, several, gradients)
static PyObject* new_routine(PyTypeObject* type, PyObject* args, PyObject*) {
    Routine* routine = reinterpret_cast<Routine*>(type->tp_alloc(type, 0));
    PyObject* compile;
    if (!routine) return nullptr;
    if (PyArg_ParseTuple(args, "Oiipp", &compile, &routine->inputs, &routine->outputs, &routine->several,
                         &routine->gradients))
        routine->compile = Py_NewRef(compile);
    else
        Py_CLEAR(routine);
    return reinterpret_cast<PyObject*>(routine);
}

static void delete_routine(Routine* routine) {
    while (const Variant* variant = routine->variants) {
        routine->variants = variant->next;
        free(const_cast<Variant*>(variant));
    }
    Py_XDECREF(routine->compile);
    PyTypeObject* type = Py_TYPE(routine);
    type->tp_free(routine);
    Py_DECREF(type);
}

static PyObject* routine_type() {
    static PyMethodDef methods[] = {
        {"call", reinterpret_cast<PyCFunction>(call_on_tuple), METH_FASTCALL},
        {"run", reinterpret_cast<PyCFunction>(run_on_addresses), METH_FASTCALL},
        {"on_tensors", reinterpret_cast<PyCFunction>(tensors::call_on_tuple), METH_FASTCALL},
        {"ufunc", reinterpret_cast<PyCFunction>(make_ufunc), METH_VARARGS},
        {},
    };
    static PyGetSetDef properties[] = {
        {"address", [](PyObject* self, void*) { return PyLong_FromVoidPtr(self); }},
        {},
    };
    PyType_Slot slots[] = {
        {Py_tp_new, reinterpret_cast<void*>(new_routine)},
        {Py_tp_dealloc, reinterpret_cast<void*>(delete_routine)},
        {Py_tp_methods, methods},
        {Py_tp_getset, properties},
        {},
    };
    PyType_Spec spec = {"kgen.runtime.Routine", sizeof(Routine), 0, Py_TPFLAGS_DEFAULT, slots};
    return PyType_FromSpec(&spec);
}

static int kgen_run_routine(void* routine, const void* ports, void* parallel_for) {
    return run(static_cast<Routine*>(routine), static_cast<const kgen_array*>(ports),
               reinterpret_cast<kgen_parallel_for>(parallel_for), FOREIGN);
}

// Add `Routine` and `install_shortcuts` to the module. Returns 0 on success.
static int kgen_initialize(void* module_address, const int* thread_count) {
    static PyMethodDef functions[] = {{"install_shortcuts", shortcuts::install, METH_VARARGS},
                                      {"call_stacked", reinterpret_cast<PyCFunction>(stacks::call_on_tuple), METH_FASTCALL},
                                      {"use_torch", tensors::use_torch, METH_VARARGS},
                                      {"process_stream", reinterpret_cast<PyCFunction>(stream::process), METH_FASTCALL},
                                      {"stop_call", Watch::stop_current, METH_O},
                                      {"call_has_stopped", Watch::current_has_stopped, METH_NOARGS},
                                      {}};
    PyObject* module = static_cast<PyObject*>(module_address);
    pool::initialize(thread_count);
    PyGILState_STATE gil = PyGILState_Ensure();  // cffi releases it
    bool good = _import_array() == 0 && _import_umath() == 0 && outputs::initialize() &&
                PyModule_AddFunctions(module, functions) == 0 &&
                PyModule_AddObject(module, "Routine", routine_type()) == 0;
    if (!good) PyErr_WriteUnraisable(nullptr);
    PyGILState_Release(gil);
    return !good;
}
