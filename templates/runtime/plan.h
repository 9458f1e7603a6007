// From the operands' shapes and strides to the fewest, longest loops that visit them.
#pragma once
#include <stdlib.h>

#include "driver.h"
#include "system.h"

constexpr int MAX_DIMS = 64;
constexpr int SHORT_ROW = 12;    // gathering along the next axis beats a kernel call for each row
constexpr int JOINED_ROW = 1024;  // what rows are joined to, if they are much shorter

// In the order of kgen.codegen.ports.Access.
enum Access { EACH, UNIFORM, SUM, ACCUMULATE };

inline int item_size(int storage) { return storage == KGEN_FLOAT64 ? 8 : storage == KGEN_FLOAT32 ? 4 : 2; }

inline int64_t count_of(int ndim, const int64_t* shape) {
    int64_t count = 1;
    for (int axis = 0; axis < ndim; axis++) count *= shape[axis];
    return count;
}

inline int most_dims(const kgen_array* arrays, int count) {
    int ndim = 0;
    for (int i = 0; i < count; i++) ndim = arrays[i].ndim > ndim ? arrays[i].ndim : ndim;
    return ndim;
}

// NumPy's rule. False if the shapes do not fit together.
inline bool broadcast(const kgen_array* arrays, int count, int ndim, int64_t* shape) {
    for (int axis = 0; axis < ndim; axis++) shape[axis] = 1;
    for (int i = 0; i < count; i++) {
        int64_t* common = shape + ndim - arrays[i].ndim;
        for (int axis = 0; axis < arrays[i].ndim; axis++) {
            int64_t extent = arrays[i].shape[axis];
            if (extent == 1) continue;
            if (common[axis] != 1 && common[axis] != extent) return false;
            common[axis] = extent;
        }
    }
    return true;
}

// Nested loops, innermost first. Each is a row of a table: its extent, then a stride for each port.
struct Loops {
    int ports;
    int64_t* table;  // room for one row more than the operands have axes
    int depth = 0;
    // The last loop is a short one that belongs innermost in memory. It runs around each tile of the first.
    bool tiled = false;
    // This many rows can run as one, if operands that are the same for each row are repeated as often.
    int64_t joined = 1;

    int64_t& extent(int loop) const { return table[loop * (ports + 1)]; }
    int64_t* strides(int loop) const { return &extent(loop) + 1; }

    void arrange(const kgen_array* arrays, int ndim, const int64_t* shape) {
        for (int axis = ndim - 1; axis >= 0; axis--) {
            if (shape[axis] == 1) continue;
            extent(depth) = shape[axis];
            for (int port = 0; port < ports; port++)
                strides(depth)[port] = stride_of(arrays[port], axis - ndim + arrays[port].ndim);
            for (int loop = depth++; loop > 0 && reach(loop) < reach(loop - 1); loop--) swap(loop, loop - 1);
        }
        if (depth == 0) {  // a single element, described as a row so that it needs no kernel of its own
            extent(depth++) = 1;
            for (int port = 0; port < ports; port++) strides(0)[port] = item_size(arrays[port].storage);
        }
        if (depth == 1) return;
        merge();
        joined = rows_to_join();
        tiled = joined == 1 && depth > 1 && extent(0) < SHORT_ROW && extent(1) > 4 * extent(0);
        for (int loop = 1; tiled && loop < depth; loop++) swap(loop, loop - 1);
    }

   private:
    static int64_t stride_of(const kgen_array& array, int axis) {
        if (axis < 0 || array.shape[axis] == 1) return 0;
        if (array.strides) return array.strides[axis];
        return item_size(array.storage) * count_of(array.ndim - axis - 1, array.shape + axis + 1);
    }

    int64_t reach(int loop) const {
        int64_t bytes = 0;
        for (int port = 0; port < ports; port++) bytes += llabs(strides(loop)[port]);
        return bytes;
    }

    void swap(int a, int b) {
        for (int column = -1; column < ports; column++) {
            int64_t held = strides(a)[column];
            strides(a)[column] = strides(b)[column];
            strides(b)[column] = held;
        }
    }

    bool carries_on(int inner, int outer, int port) const {
        return strides(outer)[port] == strides(inner)[port] * extent(inner);
    }

    int64_t rows_to_join() const {
        if (depth != 2 || extent(0) > JOINED_ROW / 8) return 1;
        for (int port = 0; port < ports; port++)
            if (strides(1)[port] && !carries_on(0, 1, port)) return 1;
        int64_t rows = (JOINED_ROW / extent(0) + 15) & -16;  // whole vectors
        return extent(1) >= 4 * rows ? rows : 1;
    }

    // Merge each loop with the one inside it, if every port carries straight on.
    void merge() {
        int last = 0;
        for (int loop = 1; loop < depth; loop++) {
            bool continues = true;
            for (int port = 0; port < ports; port++) continues &= carries_on(last, loop, port);
            if (continues) extent(last) *= extent(loop);
            else swap(++last, loop);
        }
        depth = last + 1;
    }
};
