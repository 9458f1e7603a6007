// The allocator of large outputs. They start on a cache line, so that no vector store straddles two, and freed
// ones are reused: malloc gives several blocks back to the system at once, and the page faults of getting them
// again cost more than most kernels.
#pragma once
#include <numpy/arrayobject.h>

namespace outputs {

constexpr size_t LINE = 64, HUGE_PAGE = 2 << 20;
constexpr size_t MAPPED_BYTES = 32 << 20;  // blocks this large come straight from the system
constexpr size_t MOST_SPARE_BYTES = 32 << 20;
constexpr int MOST_SPARES = 64;

struct Header {
    void* block;
    size_t block_size, size;
};

static PyDataMemAllocator* numpy;  // NumPy's own allocator, which asks for huge pages
static PyObject* capsule;
static void* spares[MOST_SPARES];  // the oldest first
static int spare_count;
static size_t spare_bytes;

// Of the spares. Where there is a GIL, NumPy holds it around every call of these functions.
struct Lock {
#ifdef Py_GIL_DISABLED
    static inline PyMutex mutex;
    Lock() { PyMutex_Lock(&mutex); }
    ~Lock() { PyMutex_Unlock(&mutex); }
#endif
};

static Header& header_of(void* data) { return static_cast<Header*>(data)[-1]; }

static void* take_spare(int index) {
    void* data = spares[index];
    memmove(spares + index, spares + index + 1, (--spare_count - index) * sizeof(void*));
    spare_bytes -= header_of(data).block_size;
    return data;
}

static void* find_spare(size_t size) {
    [[maybe_unused]] Lock lock;
    for (int index = spare_count - 1; index >= 0; index--)
        if (header_of(spares[index]).size == size) return take_spare(index);
    return nullptr;
}

static void* allocate(void*, size_t size) {
    if (void* spare = find_spare(size)) return spare;
    size_t alignment = size >= MAPPED_BYTES ? HUGE_PAGE : LINE;
    size_t block_size = sizeof(Header) + size + 2 * alignment;
    char* block = static_cast<char*>(numpy->malloc(numpy->ctx, block_size));
    if (!block) return nullptr;
    void* data = reinterpret_cast<void*>((uintptr_t(block + sizeof(Header)) + alignment - 1) & -alignment);
    header_of(data) = {block, block_size, size};
    return data;
}

static void discard(void* data) { numpy->free(numpy->ctx, header_of(data).block, header_of(data).block_size); }

static void release(void*, void* data, size_t) {
    if (!data) return;
    size_t bytes = header_of(data).block_size;
    if (bytes > MOST_SPARE_BYTES) return discard(data);
    [[maybe_unused]] Lock lock;
    while (spare_count == MOST_SPARES || spare_bytes + bytes > MOST_SPARE_BYTES) discard(take_spare(0));
    spares[spare_count++] = data;
    spare_bytes += bytes;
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
