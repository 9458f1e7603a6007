// One call: a kernel's entry point, run over planned loops in tasks that any thread may take.
#pragma once
#include <math.h>
#include <string.h>

#include "environment.h"
#include "plan.h"

using Entry = void (*)(char** operands, const ptrdiff_t* strides, size_t n);
static_assert(sizeof(ptrdiff_t) == sizeof(int64_t), "kgen needs a 64-bit platform");

constexpr int64_t TILE = 1024;
constexpr int64_t LONGEST_SUM = 1 << 14;  // short runs keep the rounding error of a sum small
constexpr int64_t TASK_WORK = 1 << 17;    // in vector operations, like a kernel's cost
constexpr int64_t THREAD_WORK = 1 << 20;  // below this, waking a thread costs more than it saves
constexpr int64_t MAX_TASKS = 1024;

// The nearest 16-bit float that has this many bits of fraction.
inline uint16_t narrow(double value, int fraction_bits) {
    int bias = (1 << (14 - fraction_bits)) - 1, infinity = (2 * bias + 1) << fraction_bits;
    if (isnan(value)) return 0x7fff;
    int sign = signbit(value) ? 0x8000 : 0;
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

struct Job {
    const kgen_array* arrays;
    const Loops& loops;
    const unsigned char* accesses;
    Entry entry;

    // Elements, and the vector operations that each costs. False if memory ran out or the threads failed.
    bool run(int64_t total, double cost, kgen_parallel_for parallel_for) {
        int64_t work = int64_t(total * cost);
        positions = loops.tiled ? total / loops.extent(loops.depth - 1) : total;
        tasks = clamp(work / TASK_WORK, MAX_TASKS);
        environment = get_environment();
        if (work < THREAD_WORK) parallel_for = nullptr;
        bool summing = false;
        for (int port = 0; port < loops.ports; port++) summing |= accesses[port] >= SUM;
        bool done = summing ? run_with_sums(total, parallel_for) : run_tasks(parallel_for);
        set_environment(environment);
        return done;
    }

    int64_t positions = 0, tasks = 1;
    Environment environment{};
    // Each task adds into doubles of its own. Tasks depend on the layout alone, and are totalled in order,
    // so sums have the same bits for any number of threads.
    double* sums = nullptr;
    int64_t sums_per_task = 0;
    const int64_t* sum_offsets = nullptr;
    const Loops* walked = &loops;  // with the strides of the sums in place of their outputs'

   private:
    static int64_t clamp(int64_t count, int64_t most) {
        count = count < most ? count : most;
        return count < 1 ? 1 : count;
    }

    bool run_tasks(kgen_parallel_for parallel_for) {
        if (parallel_for && tasks > 1) return parallel_for(0, tasks, 1, on_any_thread, this) == 0;
        perform(0, tasks);
        return true;
    }

    bool run_with_sums(int64_t total, kgen_parallel_for parallel_for) {
        int ports = loops.ports, cells = loops.depth * (ports + 1);
        Loops dense = loops;
        dense.table = ON_STACK(int64_t, cells);
        memcpy(dense.table, loops.table, cells * sizeof(int64_t));
        int64_t* offsets = ON_STACK(int64_t, ports);
        for (int port = 0; port < ports; port++) {
            if (accesses[port] < SUM) continue;
            int64_t count = 1;
            for (int loop = 0; loop < loops.depth; loop++) {
                if (!loops.strides(loop)[port]) continue;
                dense.strides(loop)[port] = count * sizeof(double);
                count *= loops.extent(loop);
            }
            offsets[port] = sums_per_task;
            sums_per_task += (count + 7) & -8;  // whole cache lines
        }
        tasks = clamp(tasks, total / (32 * sums_per_task));  // so that totalling stays cheap
        void* memory = calloc(tasks * sums_per_task + 8, sizeof(double));
        if (!memory) return false;
        sums = reinterpret_cast<double*>((reinterpret_cast<uintptr_t>(memory) + 63) & -64);
        sum_offsets = offsets;
        walked = &dense;
        bool done = run_tasks(parallel_for);
        for (int64_t task = 1; task < tasks; task++)
            for (int64_t i = 0; i < sums_per_task; i++) sums[i] += sums[task * sums_per_task + i];
        for (int port = 0; port < ports; port++)
            if (accesses[port] >= SUM) scatter(sums + offsets[port], loops, port, arrays[port]);
        free(memory);
        return done;
    }

    // Threads take on the caller's flush-to-zero mode, or results would depend on who ran a task.
    static void on_any_thread(int64_t begin, int64_t end, void* context) {
        const Job& job = *static_cast<Job*>(context);
        Environment own = get_environment();
        set_environment(job.environment);
        job.perform(begin, end);
        set_environment(own);
    }

    int64_t start_of(int64_t task) const {
        return task == tasks ? positions : (positions / tasks * task) & -64;
    }

    void perform(int64_t begin, int64_t end) const {
        if (!sums) return visit(start_of(begin), start_of(end), nullptr);
        for (int64_t task = begin; task < end; task++)
            visit(start_of(task), start_of(task + 1), sums + task * sums_per_task);
    }

    void visit(int64_t position, int64_t end, double* own_sums) const {
        const Loops& nest = *walked;
        int ports = nest.ports, depth = nest.depth - nest.tiled;
        char** places = ON_STACK(char*, ports);
        for (int port = 0; port < ports; port++)
            places[port] = accesses[port] < SUM ? arrays[port].data : (char*)(own_sums + sum_offsets[port]);
        auto move = [&](int loop, int64_t steps) {
            for (int port = 0; port < ports; port++) places[port] += steps * nest.strides(loop)[port];
        };
        int64_t* index = ON_STACK(int64_t, depth);
        for (int64_t loop = 0, rest = position; loop < depth; rest /= nest.extent(loop++))
            move(loop, index[loop] = rest % nest.extent(loop));

        const ptrdiff_t* strides = reinterpret_cast<const ptrdiff_t*>(nest.strides(0));
        while (position < end) {
            int64_t n = clamp(nest.extent(0) - index[0], end - position);
            if (sums) n = clamp(n, LONGEST_SUM);
            if (nest.tiled) {
                n = clamp(n, TILE);
                for (int64_t i = 0; i < nest.extent(depth); i++, move(depth, 1)) entry(places, strides, n);
                move(depth, -nest.extent(depth));
            } else {
                entry(places, strides, n);
            }
            position += n;
            if (index[0] + n < nest.extent(0)) {
                index[0] += n;
                move(0, n);
                continue;
            }
            if (index[0]) move(0, -index[0]);
            index[0] = 0;
            for (int loop = 1; loop < depth; loop++) {
                move(loop, 1);
                if (++index[loop] < nest.extent(loop)) break;
                move(loop, -index[loop]);
                index[loop] = 0;
            }
        }
    }
};
