// Doubles into arrays of any storage.
#pragma once
#include <math.h>
#include <string.h>

#include "plan.h"

// The nearest 16-bit float that has this many bits of fraction.
inline uint16_t narrow(double value, int fraction_bits) {
    int bias = (1 << (14 - fraction_bits)) - 1, infinity = (2 * bias + 1) << fraction_bits;
    if (__builtin_isnan(value)) return 0x7fff;
    int sign = __builtin_signbit(value) ? 0x8000 : 0;
    if (fabs(value) >= ldexp(2, bias)) return uint16_t(sign | infinity);
    int exponent = ilogb(fmax(fabs(value), ldexp(1, 1 - bias)));
    int significand = int(nearbyint(ldexp(fabs(value), fraction_bits - exponent)));
    return uint16_t(sign | (((exponent + bias - 1) << fraction_bits) + significand));
}

inline void store(double value, int storage, char* place) {
    if (storage == KGEN_FLOAT64) {
        memcpy(place, &value, 8);
    } else if (storage == KGEN_FLOAT32) {
        float single = float(value);
        memcpy(place, &single, 4);
    } else {
        uint16_t half = narrow(value, storage == KGEN_FLOAT16 ? 10 : 7);
        memcpy(place, &half, 2);
    }
}

// Store consecutive doubles, or zeros if there are none, at the places that `loops` visit for one port.
inline void scatter(const double* values, const Loops& loops, int port, const kgen_array& array) {
    int64_t index[MAX_DIMS] = {};
    char* place = array.data;
    for (int loop = 0; loop < loops.depth;) {
        store(values ? *values++ : 0, array.storage, place);
        for (loop = 0; loop < loops.depth; loop++) {
            int64_t stride = loops.strides(loop)[port];
            place += stride;
            if (stride && ++index[loop] < loops.extent(loop)) break;
            place -= stride * loops.extent(loop);
            index[loop] = 0;
        }
    }
}
