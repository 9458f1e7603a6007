// One call: a kernel's entry point, run over planned loops in tasks that any thread may take.
#pragma once
#include "store.h"
#include "watch.h"

using Entry = void (*)(char** operands, const ptrdiff_t* strides, size_t n);
static_assert(sizeof(ptrdiff_t) == sizeof(int64_t), "kgen needs a 64-bit platform");

constexpr int64_t TILE = 1024;
constexpr int64_t LONGEST_SUM = 1 << 14;  // short runs keep the rounding error of a sum small
constexpr int64_t TASK_WORK = 1 << 16;    // in vector operations, like a kernel's cost: about 4 us
constexpr int64_t THREAD_WORK = 1 << 18;  // less is not worth sharing, even with threads that are awake
// Between looks for Ctrl-C: some milliseconds, and so many elements that a light kernel still streams its stores.
constexpr int64_t PIECE_WORK = 1 << 26;
constexpr int64_t MAX_TASKS = 1024;

struct Memory {
    char* block = nullptr;
    ~Memory() { free(block); }

    // On a cache line, or null.
    char* zeros(size_t bytes) {
        block = static_cast<char*>(calloc(bytes + 64, 1));
        return block ? block + (-uintptr_t(block) & 63) : nullptr;
    }
};

class Job {
   public:
    // `cost` is in vector operations for each element. False if memory ran out or the threads failed.
    static bool run(const kgen_array* arrays, const Loops& loops, const unsigned char* accesses, Entry entry,
                    int64_t total, double cost, kgen_parallel_for parallel_for, Watch& watch) {
        int64_t work = int64_t(total * cost);
        if (work < THREAD_WORK) parallel_for = nullptr;
        char** starts = ON_STACK(char*, loops.ports);
        bool summing = false;
        for (int port = 0; port < loops.ports; port++) {
            starts[port] = arrays[port].data;
            summing |= accesses[port] >= SUM;
        }
        Watch::Duty duty(watch);
        if (loops.depth == 1 && !summing && !parallel_for && work <= PIECE_WORK) {
            entry(starts, reinterpret_cast<const ptrdiff_t*>(loops.strides(0)), total);
            return true;
        }
        watch.listen();
        Job job(loops, accesses, entry, starts, watch);
        job.tasks = clamp(work / TASK_WORK, MAX_TASKS);
        job.piece = work > PIECE_WORK ? int64_t(PIECE_WORK / cost) / TILE * TILE + TILE : total;
        return job.run(arrays, loops, total, parallel_for);
    }

   private:
    Loops nest;  // as it is walked: with rows joined, and with the strides of sums in place of their outputs'
    const unsigned char* accesses;
    Entry entry;
    char** starts;  // of a sum, the first task's
    Watch& watch;
    int64_t positions = 0, tasks = 1, piece = 1;
    // Each task adds into doubles of its own. Tasks depend on the layout alone, and are totalled in order,
    // so sums have the same bits for any number of threads.
    int64_t sums_per_task = 0;
    double* sums = nullptr;
    Memory sum_memory, row_memory;

    Job(const Loops& loops, const unsigned char* accesses, Entry entry, char** starts, Watch& watch)
        : nest(loops), accesses(accesses), entry(entry), starts(starts), watch(watch) {}

    static int64_t clamp(int64_t count, int64_t most) {
        count = count < most ? count : most;
        return count < 1 ? 1 : count;
    }

    bool run(const kgen_array* arrays, const Loops& loops, int64_t total, kgen_parallel_for parallel_for) {
        int cells = loops.depth * (loops.ports + 1);
        nest.table = ON_STACK(int64_t, cells);
        memcpy(nest.table, loops.table, cells * sizeof(int64_t));
        positions = loops.tiled ? total / loops.extent(loops.depth - 1) : total;
        if ((loops.joined > 1 && !join_rows(arrays)) || !lay_out_sums(total)) return false;
        if (!parallel_for || tasks == 1) perform(0, tasks);
        else if (parallel_for(0, tasks, 1, on_any_thread, this)) return false;
        if (sums) deliver_sums(arrays, loops);
        return true;
    }

    bool repeats_by_row(int port) const { return nest.strides(0)[port] && !nest.strides(1)[port]; }

    bool join_rows(const kgen_array* arrays) {
        int64_t row = nest.extent(0), length = row * nest.joined, bytes = 0;
        auto copied = [&](int port) { return accesses[port] == EACH && repeats_by_row(port); };
        for (int port = 0; port < nest.ports; port++) bytes += copied(port) * length * item_size(arrays[port].storage);
        char* copy = row_memory.zeros(bytes);
        if (!copy) return false;
        for (int port = 0; port < nest.ports; port++) {
            nest.strides(1)[port] *= nest.joined;
            if (!copied(port)) continue;
            int size = item_size(arrays[port].storage);
            for (int64_t i = 0; i < row; i++) memcpy(copy + i * size, starts[port] + i * nest.strides(0)[port], size);
            for (int64_t i = row; i < length; i *= 2) memcpy(copy + i * size, copy, clamp(i, length - i) * size);
            starts[port] = copy;
            nest.strides(0)[port] = size;
            copy += length * size;
        }
        nest.extent(0) = length;
        nest.extent(1) = (positions - 1) / length + 1;  // the last is cut short by `positions`
        return true;
    }

    bool lay_out_sums(int64_t total) {
        int64_t* offsets = ON_STACK(int64_t, nest.ports);
        for (int port = 0; port < nest.ports; port++) {
            if (accesses[port] < SUM) continue;
            int64_t count = 1;
            for (int loop = 0; loop < nest.depth; loop++) {
                if (!nest.strides(loop)[port]) continue;
                nest.strides(loop)[port] = count * sizeof(double);
                count *= nest.extent(loop);
            }
            offsets[port] = sums_per_task;
            sums_per_task += (count + 7) & -8;  // whole cache lines
        }
        if (!sums_per_task) return true;
        tasks = clamp(tasks, total / (32 * sums_per_task));  // so that totalling stays cheap
        sums = reinterpret_cast<double*>(sum_memory.zeros(tasks * sums_per_task * sizeof(double)));
        for (int port = 0; sums && port < nest.ports; port++)
            if (accesses[port] >= SUM) starts[port] = reinterpret_cast<char*>(sums + offsets[port]);
        return sums;
    }

    static void add(double* __restrict totals, const double* __restrict terms, int64_t lines) {
        for (int64_t line = 0; line < lines; line++)
            for (int i = 0; i < 8; i++) totals[8 * line + i] += terms[8 * line + i];
    }

    void deliver_sums(const kgen_array* arrays, const Loops& loops) const {
        for (int64_t task = 1; task < tasks; task++) add(sums, sums + task * sums_per_task, sums_per_task / 8);
        for (int port = 0; port < nest.ports; port++) {
            if (accesses[port] < SUM) continue;
            double* totals = reinterpret_cast<double*>(starts[port]);
            for (int64_t row = 1; row < nest.joined && accesses[port] == ACCUMULATE; row++)
                for (int64_t i = 0; i < loops.extent(0); i++) totals[i] += totals[row * loops.extent(0) + i];
            scatter(totals, loops, port, arrays[port]);
        }
    }

    static void on_any_thread(int64_t begin, int64_t end, void* context) {
        const Job& job = *static_cast<Job*>(context);
        Watch::Duty duty(job.watch);
        if (begin == end) job.watch.poll();
        else job.perform(begin, end);
    }

    int64_t start_of(int64_t task) const {
        return task == tasks ? positions : (positions / tasks * task) & -64;
    }

    void perform(int64_t begin, int64_t end) const {
        if (!sums) return visit(start_of(begin), start_of(end), 0);
        for (int64_t task = begin; task < end; task++) visit(start_of(task), start_of(task + 1), task);
    }

    void visit(int64_t position, int64_t end, int64_t task) const {
        int ports = nest.ports, depth = nest.depth - nest.tiled;
        char** places = ON_STACK(char*, ports);
        for (int port = 0; port < ports; port++)
            places[port] = starts[port] + (accesses[port] < SUM ? 0 : task * sums_per_task * sizeof(double));
        auto move = [&](int loop, int64_t steps) {
            for (int port = 0; port < ports; port++) places[port] += steps * nest.strides(loop)[port];
        };
        int64_t* index = ON_STACK(int64_t, depth);
        for (int64_t loop = 0, rest = position; loop < depth; rest /= nest.extent(loop++))
            move(loop, index[loop] = rest % nest.extent(loop));

        const ptrdiff_t* strides = reinterpret_cast<const ptrdiff_t*>(nest.strides(0));
        for (int64_t until_poll = 0; position < end;) {
            if (until_poll <= 0) {
                if (positions > piece ? watch.poll() : watch.stopped()) return;
                until_poll = piece;
            }
            int64_t n = clamp(clamp(nest.extent(0) - index[0], end - position), piece);
            if (sums) n = clamp(n, LONGEST_SUM);
            if (nest.tiled) {
                n = clamp(n, TILE);
                for (int64_t i = 0; i < nest.extent(depth); i++, move(depth, 1)) entry(places, strides, n);
                move(depth, -nest.extent(depth));
            } else {
                entry(places, strides, n);
            }
            position += n, until_poll -= n;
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
