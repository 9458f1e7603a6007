// The allocator of large outputs. They start on a cache line, so that no vector store straddles two, and freed
// ones are reused: malloc gives several blocks back to the system at once, and the page faults of getting them
// again cost more than most kernels.
#pragma once
#include <numpy/arrayobject.h>

#include "system.h"

namespace outputs {

constexpr size_t LINE = 64, HUGE_PAGE = 2 << 20;
constexpr size_t MAPPED_BYTES = 32 << 20;  // blocks this large come straight from the system
constexpr int MOST_SPARES = 64;

struct Header {
    void* block;
    size_t block_size, size;
};

static PyDataMemAllocator* numpy;  // NumPy's own allocator, which asks for huge pages
static PyObject* capsule;

// Of the spares. Where there is a GIL, NumPy holds it around every call of these functions.
struct Lock {
#ifdef Py_GIL_DISABLED
    static inline PyMutex mutex;
    Lock() { PyMutex_Lock(&mutex); }
    ~Lock() { PyMutex_Unlock(&mutex); }
#endif
};

static Header& header_of(void* data) { return static_cast<Header*>(data)[-1]; }

static void discard(void* data) { numpy->free(numpy->ctx, header_of(data).block, header_of(data).block_size); }

// Freed blocks, the oldest first.
struct Spares {
    const size_t most_bytes;
    size_t bytes = 0;
    int count = 0;
    void* blocks[MOST_SPARES] = {};

    void* find(size_t size) {
        [[maybe_unused]] Lock lock;
        for (int index = count - 1; index >= 0; index--)
            if (header_of(blocks[index]).size == size) return take(index);
        return nullptr;
    }

    void keep(void* data) {
        size_t size = header_of(data).block_size;
        if (size > most_bytes) return discard(data);
        [[maybe_unused]] Lock lock;
        while (count == MOST_SPARES || bytes + size > most_bytes) discard(take(0));
        blocks[count++] = data;
        bytes += size;
    }

    void* take(int index) {
        void* data = blocks[index];
        memmove(blocks + index, blocks + index + 1, (--count - index) * sizeof(void*));
        bytes -= header_of(data).block_size;
        return data;
    }
};

// Mapped blocks are only kept on loan: the system takes their pages if memory runs short.
static Spares owned = {32 << 20}, lent = {256 << 20};

static void* allocate(void*, size_t size) {
    bool is_mapped = size >= MAPPED_BYTES;
    if (void* spare = (is_mapped ? lent : owned).find(size)) return spare;
    size_t alignment = is_mapped ? HUGE_PAGE : LINE;
    size_t block_size = sizeof(Header) + size + 2 * alignment;
    char* block = static_cast<char*>(numpy->malloc(numpy->ctx, block_size));
    if (!block) return nullptr;
    void* data = reinterpret_cast<void*>((uintptr_t(block + sizeof(Header)) + alignment - 1) & -alignment);
    header_of(data) = {block, block_size, size};
    return data;
}

static void release(void*, void* data, size_t) {
    if (!data) return;
    size_t size = header_of(data).size;
    if (size < MAPPED_BYTES) owned.keep(data);
    else if (size < lent.most_bytes && host::lend(data, (size + HUGE_PAGE - 1) & -HUGE_PAGE)) lent.keep(data);
    else discard(data);
}

static void* allocate_zeros(void*, size_t count, size_t size) {
    void* data = allocate(nullptr, count * size);
    return data ? memset(data, 0, count * size) : nullptr;
}

static void* resize(void*, void* data, size_t size) {
    void* moved = allocate(nullptr, size);
    if (!moved || !data) return moved;
    memcpy(moved, data, size < header_of(data).size ? size : header_of(data).size);
    discard(data);
    return moved;
}

static bool initialize() {
    static PyDataMem_Handler handler = {"kgen", 1, {nullptr, allocate, allocate_zeros, resize, release}};
    void* standard = PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler");
    numpy = &static_cast<PyDataMem_Handler*>(standard)->allocator;
    capsule = PyCapsule_New(&handler, "mem_handler", nullptr);
    return capsule;
}

// What `make` gives, with this allocator in force if that is worth the 0.2 us that switching takes.
template <typename Make>
bool allocating(int count, double bytes_each, Make make) {
    if (count * bytes_each < (count > 1 ? 128 << 10 : 512 << 10)) return make();
    PyObject *previous = PyDataMem_SetHandler(capsule), *type, *value, *traceback;
    if (!previous) return false;
    bool made = make();
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(PyDataMem_SetHandler(previous));
    PyErr_Restore(type, value, traceback);
    Py_DECREF(previous);
    return made;
}

}  // namespace outputs
