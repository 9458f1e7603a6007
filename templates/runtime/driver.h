// How native code runs a routine. Plain C, with no Python in it.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum kgen_storage { KGEN_FLOAT16, KGEN_BFLOAT16, KGEN_FLOAT32, KGEN_FLOAT64 };

typedef struct kgen_array {
    char* data;
    int storage;
    int ndim;
    const int64_t* shape;
    const int64_t* strides;  // in bytes, or null for C order
} kgen_array;

// Calls `body` on disjoint ranges that cover [begin, end), and returns 0 once all have finished.
// A caller that has to wait may pass `body` an empty range, which lets it notice Ctrl-C.
// This is the signature of PyTorch's torch_parallel_for.
typedef void (*kgen_body)(int64_t begin, int64_t end, void* context);
typedef int32_t (*kgen_parallel_for)(int64_t begin, int64_t end, int64_t grain, kgen_body body, void* context);

// `ports` are the inputs, which broadcast, and then the outputs. An output that is smaller than the broadcast
// shape receives sums. A null `parallel_for` runs on the calling thread. Returns 0 on success.
typedef int (*kgen_run)(void* routine, const kgen_array* ports, kgen_parallel_for parallel_for);
