// There are only 65,536 numbers of 16 bits. On a long array of them, a costly function of one is looked up.
#pragma once
#include "job.h"

namespace halves {

constexpr int64_t NUMBERS = 1 << 16, LEAST_ELEMENTS = 16 * NUMBERS;
constexpr double COST = 3.5;  // of a look-up, as a kernel's is counted

// The one input that varies, if the call is long and all else but its one output is a single number. Or -1.
static int varying_input(const kgen_array* arrays, int inputs, int ports, int64_t total) {
    int varying = -1;
    if (total < LEAST_ELEMENTS || ports != inputs + 1) return -1;
    for (int port = 0; port < ports; port++) {
        int64_t count = count_of(arrays[port].ndim, arrays[port].shape);
        if (port < inputs && count == 1) continue;
        if (count != total || item_size(arrays[port].storage) != 2 || (port < inputs && varying >= 0)) return -1;
        if (port < inputs) varying = port;
    }
    return varying;
}

// An entry point, whose operands are the input, the table and the output.
static void look_up(char** operands, const ptrdiff_t* strides, size_t n) {
    const uint16_t *x = reinterpret_cast<uint16_t*>(operands[0]), *table = reinterpret_cast<uint16_t*>(operands[1]);
    uint16_t* y = reinterpret_cast<uint16_t*>(operands[2]);
    ptrdiff_t i = 0, count = ptrdiff_t(n), x_step = strides[0] / 2, y_step = strides[2] / 2;
    for (; x_step == 1 && y_step == 1 && i + 8 <= count; i += 8) {
        uint16_t found[8];
#pragma GCC unroll 8
        for (int k = 0; k < 8; k++) found[k] = table[x[i + k]];
        memcpy(y + i, found, sizeof found);
    }
    for (; i < count; i++) y[i * y_step] = table[x[i * x_step]];
}

// As Job::run. The table comes from the kernel itself, so the bits are the same.
static bool run(const kgen_array* arrays, int ports, int varying, Entry entry, int ndim, const int64_t* shape,
                kgen_parallel_for parallel_for, Watch& watch) {
    Memory memory;
    char* table = memory.zeros(2 * NUMBERS);
    if (!table) return false;
    for (int64_t i = 0; i < NUMBERS; i++) reinterpret_cast<uint16_t*>(table)[i] = uint16_t(i);
    char** places = ON_STACK(char*, ports);
    ptrdiff_t* strides = ON_STACK(ptrdiff_t, ports);
    for (int port = 0; port < ports; port++) {
        bool moves = port == varying || port == ports - 1;
        places[port] = moves ? table : arrays[port].data, strides[port] = 2 * moves;
    }
    {
        Watch::Duty duty(watch);
        entry(places, strides, NUMBERS);
    }
    const kgen_array looked_up[] = {arrays[varying], {table, KGEN_FLOAT16, 0, nullptr, nullptr}, arrays[ports - 1]};
    const unsigned char accesses[] = {EACH, UNIFORM, EACH};
    Loops loops{3, ON_STACK(int64_t, 4 * (ndim + 1))};
    loops.arrange(looked_up, ndim, shape);
    return Job::run(looked_up, loops, accesses, look_up, count_of(ndim, shape), COST, parallel_for, watch);
}

}  // namespace halves
