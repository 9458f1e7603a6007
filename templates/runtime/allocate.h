// Fresh outputs that start on a cache line, so that no vector store straddles two.
#pragma once
#include <numpy/arrayobject.h>

namespace aligned {

constexpr size_t LEAST_BYTES = 512 << 10;  // on less, the 0.2 us that it takes to switch allocators shows
constexpr size_t LINE = 64, HUGE_PAGE = 2 << 20;
constexpr size_t MAPPED_BYTES = 32 << 20;  // blocks this large come straight from the system, page by page

struct Header {
    void* block;
    size_t block_size, size;
};

static PyDataMemAllocator* numpy;  // NumPy's own allocator, which asks for huge pages
static PyObject* capsule;

static Header& header_of(void* data) { return static_cast<Header*>(data)[-1]; }

static void* allocate(void*, size_t size) {
    size_t alignment = size >= MAPPED_BYTES ? HUGE_PAGE : LINE;
    size_t block_size = sizeof(Header) + size + 2 * alignment;
    char* block = static_cast<char*>(numpy->malloc(numpy->ctx, block_size));
    if (!block) return nullptr;
    void* data = reinterpret_cast<void*>((uintptr_t(block + sizeof(Header)) + alignment - 1) & -alignment);
    header_of(data) = {block, block_size, size};
    return data;
}

static void release(void*, void* data, size_t) {
    if (data) numpy->free(numpy->ctx, header_of(data).block, header_of(data).block_size);
}

static void* allocate_zeros(void*, size_t count, size_t size) {
    void* data = allocate(nullptr, count * size);
    return data ? memset(data, 0, count * size) : nullptr;
}

static void* resize(void*, void* data, size_t size) {
    void* moved = allocate(nullptr, size);
    if (!moved || !data) return moved;
    memcpy(moved, data, size < header_of(data).size ? size : header_of(data).size);
    release(nullptr, data, 0);
    return moved;
}

static bool initialize() {
    static PyDataMem_Handler handler = {"kgen_aligned", 1, {nullptr, allocate, allocate_zeros, resize, release}};
    numpy = &static_cast<PyDataMem_Handler*>(PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler"))->allocator;
    capsule = PyCapsule_New(&handler, "mem_handler", nullptr);
    return capsule;
}

// What `make` gives, with this allocator in force if the array is large enough.
template <typename Make>
PyObject* array(size_t bytes, Make make) {
    if (bytes < LEAST_BYTES) return make();
    PyObject* previous = PyDataMem_SetHandler(capsule);
    if (!previous) return nullptr;
    PyObject* result = make();
    Py_XDECREF(PyDataMem_SetHandler(previous));
    Py_DECREF(previous);
    return result;
}

}  // namespace aligned
