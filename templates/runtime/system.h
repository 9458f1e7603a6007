// All that differs between operating systems.
#pragma once
#include <stddef.h>
#include <stdint.h>

// A call's tables are as long as its list of operands, which has no fixed limit.
#define ON_STACK(type, count) static_cast<type*>(__builtin_alloca(sizeof(type) * (count)))

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <windows.h>

// MinGW's headers leave out the attribute, without which a function that kernel32 forwards cannot be linked.
extern "C" __declspec(dllimport) void WINAPI AcquireSRWLockExclusive(PSRWLOCK);
extern "C" __declspec(dllimport) void WINAPI ReleaseSRWLockExclusive(PSRWLOCK);

namespace host {

inline int64_t nanoseconds() {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&per_second);
    return int64_t(ticks.QuadPart * (1e9 / per_second.QuadPart));
}

inline void yield() { SwitchToThread(); }
inline void nap() { SwitchToThread(); }  // the shortest sleep takes 15 ms

struct Monitor {
    SRWLOCK mutex = SRWLOCK_INIT;
    CONDITION_VARIABLE condition = CONDITION_VARIABLE_INIT;
    void lock() { AcquireSRWLockExclusive(&mutex); }
    void unlock() { ReleaseSRWLockExclusive(&mutex); }
    void wait() { SleepConditionVariableSRW(&condition, &mutex, INFINITE, 0); }
    void wake_all() { WakeAllConditionVariable(&condition); }
};

template <void (*body)(void*)>
bool start_thread(void* argument) {
    return _beginthread(body, 0, argument) != uintptr_t(-1);
}

inline void after_fork_in_child(void (*)()) {}

// `thread_local` would need the C runtime's start-up code, which these libraries do without.
template <class T>
struct PerThread {
    static T* get() { return static_cast<T*>(TlsGetValue(slot())); }
    static void set(T* pointer) { TlsSetValue(slot(), pointer); }

    static DWORD slot() {
        static DWORD shared = TLS_OUT_OF_INDEXES;
        DWORD seen = __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
        if (seen != TLS_OUT_OF_INDEXES) return seen;
        DWORD made = TlsAlloc();
        if (__atomic_compare_exchange_n(&shared, &seen, made, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return made;
        return TlsFree(made), seen;
    }
};

}  // namespace host
#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

namespace host {

inline int64_t nanoseconds() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * int64_t(1000000000) + time.tv_nsec;
}

inline void yield() { sched_yield(); }

inline void nap() {
    const timespec shortest = {0, 1};
    nanosleep(&shortest, nullptr);
}

struct Monitor {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    void lock() { pthread_mutex_lock(&mutex); }
    void unlock() { pthread_mutex_unlock(&mutex); }
    void wait() { pthread_cond_wait(&condition, &mutex); }
    void wake_all() { pthread_cond_broadcast(&condition); }
};

template <void (*body)(void*)>
bool start_thread(void* argument) {
    sigset_t all, previous;  // signals belong to Python's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    auto start = [](void* passed) -> void* { return body(passed), nullptr; };
    bool started = pthread_create(&thread, nullptr, start, argument) == 0;
    if (started) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return started;
}

inline void after_fork_in_child(void (*hook)()) { pthread_atfork(nullptr, nullptr, hook); }

// Each thread's own pointer to a T.
template <class T>
struct PerThread {
    static inline thread_local T* own;
    static T* get() { return own; }
    static void set(T* pointer) { own = pointer; }
};

}  // namespace host
#endif

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace host {

inline void ask_for_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
    madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

// Lets the system take these pages whenever it needs them, until they are next written. False if it cannot.
inline bool lend([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_FREE
    return madvise(start, bytes, MADV_FREE) == 0;
#else
    return false;
#endif
}

}  // namespace host
