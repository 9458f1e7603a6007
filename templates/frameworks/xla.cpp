// One handler for XLA's foreign function interface. It runs whichever routine its `key` attribute names.
#include <stdlib.h>

#include "runtime/driver.h"
#include "runtime/system.h"
#include "xla/ffi/api/c_api.h"

namespace {

struct Entry {
    const Entry* next;
    uint64_t key;
    kgen_run run;
    void* routine;
};
const Entry* entries;

constexpr int64_t LEAST_TASKS = 32;  // XLA's threads sleep, and less work is over before they wake

using CurrentFrame = host::PerThread<XLA_FFI_CallFrame>;

// One parallel loop. The caller claims ranges too and waits only for those that were claimed, since the pool
// may be busy, or be the thread that called. A helper that starts late finds no work, and the last one frees this.
struct Loop {
    kgen_body body;
    void* context;
    int64_t next, end, step, unfinished, holders;

    void work() {
        for (int64_t begin; (begin = __atomic_fetch_add(&next, step, __ATOMIC_RELAXED)) < end;) {
            int64_t stop = begin + step < end ? begin + step : end;
            body(begin, stop, context);
            __atomic_sub_fetch(&unfinished, stop - begin, __ATOMIC_RELEASE);
        }
    }

    void release() {
        if (__atomic_sub_fetch(&holders, 1, __ATOMIC_ACQ_REL) == 0) free(this);
    }

    static void help(void* loop) {
        static_cast<Loop*>(loop)->work();
        static_cast<Loop*>(loop)->release();
    }
};

bool succeeded(XLA_FFI_Error* error) {
    XLA_FFI_Error_Destroy_Args args{XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
    if (error) CurrentFrame::get()->api->XLA_FFI_Error_Destroy(&args);
    return !error;
}

int32_t parallel_for(int64_t begin, int64_t end, int64_t grain, kgen_body body, void* context) {
    XLA_FFI_CallFrame* frame = CurrentFrame::get();
    int64_t threads = 1, count = end - begin;
    XLA_FFI_ThreadPool_NumThreads_Args query{
        XLA_FFI_ThreadPool_NumThreads_Args_STRUCT_SIZE, nullptr, frame->ctx, &threads};
    if (count < LEAST_TASKS || !succeeded(frame->api->XLA_FFI_ThreadPool_NumThreads(&query)) || threads < 2)
        return body(begin, end, context), 0;
    Loop* loop = static_cast<Loop*>(malloc(sizeof(Loop)));
    if (!loop) return 1;
    threads = threads < count ? threads : count;
    int64_t share = count / (8 * threads);
    *loop = {body, context, begin, end, share > grain ? share : grain, count, threads};
    XLA_FFI_ThreadPool_Schedule_Args task{
        XLA_FFI_ThreadPool_Schedule_Args_STRUCT_SIZE, nullptr, frame->ctx, Loop::help, loop};
    for (int64_t helper = 1; helper < threads; helper++)
        if (!succeeded(frame->api->XLA_FFI_ThreadPool_Schedule(&task))) loop->release();
    loop->work();
    while (__atomic_load_n(&loop->unfinished, __ATOMIC_ACQUIRE)) host::yield();
    loop->release();
    return 0;
}

kgen_array port_of(const void* operand) {
    const XLA_FFI_Buffer& buffer = *static_cast<const XLA_FFI_Buffer*>(operand);
    int storage = buffer.dtype == XLA_FFI_DataType_F64   ? KGEN_FLOAT64
                  : buffer.dtype == XLA_FFI_DataType_F32 ? KGEN_FLOAT32
                  : buffer.dtype == XLA_FFI_DataType_F16 ? KGEN_FLOAT16
                                                         : KGEN_BFLOAT16;
    return {static_cast<char*>(buffer.data), storage, int(buffer.rank), buffer.dims, nullptr};
}

XLA_FFI_Error* failure(const XLA_FFI_CallFrame* frame, XLA_FFI_Error_Code code, const char* message) {
    XLA_FFI_Error_Create_Args args{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message, code};
    return frame->api->XLA_FFI_Error_Create(&args);
}

}  // namespace

// Callers hold a lock. Handlers read the list without one.
extern "C" int kgen_xla_add(uint64_t key, uintptr_t run, uintptr_t routine) {
    Entry* entry = static_cast<Entry*>(malloc(sizeof(Entry)));
    if (!entry) return 1;
    *entry = {entries, key, reinterpret_cast<kgen_run>(run), reinterpret_cast<void*>(routine)};
    __atomic_store_n(&entries, entry, __ATOMIC_RELEASE);
    return 0;
}

extern "C" XLA_FFI_Error* kgen_xla_handle(XLA_FFI_CallFrame* frame) {
    if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata* metadata = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata;
        metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
        metadata->traits = 0;
        return nullptr;
    }
    uint64_t key = *static_cast<uint64_t*>(static_cast<XLA_FFI_Scalar*>(frame->attrs.attrs[0])->value);
    const Entry* entry = __atomic_load_n(&entries, __ATOMIC_ACQUIRE);
    while (entry && entry->key != key) entry = entry->next;
    if (!entry)
        return failure(frame, XLA_FFI_Error_Code_NOT_FOUND, "this process has not traced the kgen activation");

    int64_t inputs = frame->args.size, count = inputs + frame->rets.size;
    kgen_array* ports = ON_STACK(kgen_array, count);
    for (int64_t port = 0; port < count; port++)
        ports[port] = port_of(port < inputs ? frame->args.args[port] : frame->rets.rets[port - inputs]);
    CurrentFrame::set(frame);
    if (entry->run(entry->routine, ports, parallel_for))
        return failure(frame, XLA_FFI_Error_Code_INTERNAL, "a kgen kernel failed; the cause is on standard error");
    return nullptr;
}
