// The threads of NumPy calls. They start on first need, and a caller that finds them busy works alone.
#pragma once
#include "driver.h"
#include "system.h"

namespace pool {

constexpr int64_t SPIN_NANOSECONDS = 50000;
constexpr int64_t WAKING_TASKS = 32;  // work that repays waking a thread, in one call or in calls back to back

template <typename T>
struct alignas(64) Atomic {
    T value{};
    T get() const { return __atomic_load_n(&value, __ATOMIC_SEQ_CST); }
    void set(T next) { __atomic_store_n(&value, next, __ATOMIC_SEQ_CST); }
    void add(T step) { __atomic_fetch_add(&value, step, __ATOMIC_SEQ_CST); }
    bool replace(T old, T next) {
        return __atomic_compare_exchange_n(&value, &old, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    }
};

struct State {
    host::Monitor monitor;
    Atomic<int> busy, open, inside, sleeping;
    Atomic<uint64_t> generation;
    Atomic<uint64_t> unclaimed;  // the first task in the low half, and the end in the high half
    int workers = 0;
    int64_t recent_tasks = 0, last_finish = 0;
    // The job, which is valid while `open` is set or a worker that saw it set is inside.
    int threads = 0;
    kgen_body body = nullptr;
    void* context = nullptr;
};

static State state;
static const volatile int* thread_count;  // kgen.runtime.threads owns it

template <typename Condition>
bool spin_until(Condition holds) {
    for (int64_t start = host::nanoseconds(); !holds();)
        if (host::nanoseconds() - start > SPIN_NANOSECONDS) return false;
    return true;
}

// The caller takes tasks from the front and workers from the back, so that data tends to stay in one core's
// cache from call to call. Claims shrink as the work runs out.
static void claim(bool from_front) {
    for (;;) {
        uint64_t range = state.unclaimed.get(), begin = uint32_t(range), end = range >> 32;
        if (begin == end) return;
        uint64_t count = (end - begin - 1) / (2 * state.threads) + 1;
        if (!state.unclaimed.replace(range, from_front ? range + count : range - (count << 32))) continue;
        if (!from_front) begin = end - count;
        state.body(begin, begin + count, state.context);
    }
}

static void work(void* argument) {
    intptr_t rank = reinterpret_cast<intptr_t>(argument);
    bool wanted = true;
    for (uint64_t seen = 0;;) {
        auto news = [&] { return state.generation.get() != seen; };
        // Yielding matters when the scheduler has put this thread on the caller's core.
        if (!wanted || !spin_until([&] { return news() || (host::yield(), false); })) {
            state.monitor.lock();
            state.sleeping.add(1);
            while (!news()) state.monitor.wait();
            state.sleeping.add(-1);
            state.monitor.unlock();
        }
        seen = state.generation.get();
        wanted = rank < *thread_count;
        state.inside.add(1);
        if (state.open.get() && rank < state.threads) claim(false);
        state.inside.add(-1);
    }
}

static void start_workers(int count) {
    while (state.workers < count && host::start_thread<work>(reinterpret_cast<void*>(intptr_t(state.workers + 1))))
        state.workers++;
}

static void share(int64_t begin, int64_t end, int threads, kgen_body body, void* context) {
    if (state.workers < threads - 1) start_workers(threads - 1);
    state.threads = threads;
    state.body = body;
    state.context = context;
    state.unclaimed.set(uint64_t(begin) | uint64_t(end) << 32);
    state.open.set(1);
    state.generation.add(1);
    if (state.sleeping.get()) {
        state.monitor.lock();
        state.monitor.unlock();
        state.monitor.wake_all();
    }
    claim(true);
    state.open.set(0);
    // A worker that takes longer has probably lost its core, and a nap lets it have this one.
    if (!spin_until([] { return state.inside.get() == 0; }))
        while (state.inside.get()) host::nap(), body(end, end, context);
}

static int32_t parallel_for(int64_t begin, int64_t end, int64_t, kgen_body body, void* context) {
    int threads = *thread_count < end - begin ? *thread_count : int(end - begin);
    if (threads < 2 || !state.busy.replace(0, 1)) {
        body(begin, end, context);
        return 0;
    }
    if (host::nanoseconds() - state.last_finish > SPIN_NANOSECONDS) state.recent_tasks = 0;
    state.recent_tasks += end - begin;
    if (state.recent_tasks < WAKING_TASKS) body(begin, end, context);
    else share(begin, end, threads, body, context);
    state.last_finish = host::nanoseconds();
    state.busy.set(0);
    return 0;
}

static void initialize(const int* count) {
    thread_count = count;
    host::after_fork_in_child([] { state = State(); });  // a child has none of the workers
}

}  // namespace pool
