// The floating-point environment. Kernels need its default mode: round to nearest, keep subnormals, trap nothing.
// Their untaken arms raise flags, which NumPy would report as warnings, so those are put back too.
#pragma once

// To the compiler each access is a barrier, so arithmetic from memory to memory stays on its side.
#if defined(__x86_64__)
struct Environment {
    static constexpr unsigned FLAGS = 0x3f, INEXACT = 0x20, DEFAULT_MODE = 0x1f80;
    unsigned bits;

    static Environment current() {
        Environment now;
        __asm__ volatile("stmxcsr %0" : "=m"(now.bits) : : "memory");
        return now;
    }
    bool has_default_mode() const { return (bits & ~FLAGS) == DEFAULT_MODE; }
    static void set_default() { Environment{DEFAULT_MODE}.set(); }
    // Writing the register stalls, so leave the inexact flag, which nobody reports, as it falls.
    void restore() const { if ((current().bits ^ bits) & ~INEXACT) set(); }
    void set() const { __asm__ volatile("ldmxcsr %0" : : "m"(bits) : "memory"); }
};
#elif defined(__aarch64__)
struct Environment {
    unsigned long long control, status;

    static Environment current() {
        Environment now;
        __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(now.control), "=r"(now.status) : : "memory");
        return now;
    }
    bool has_default_mode() const { return control == 0; }
    static void set_default() { __asm__ volatile("msr fpcr, xzr" : : : "memory"); }
    void restore() const {
        if (!has_default_mode()) __asm__ volatile("msr fpcr, %0" : : "r"(control) : "memory");
        __asm__ volatile("msr fpsr, %0" : : "r"(status) : "memory");
    }
};
#else
#include <fenv.h>
struct Environment {
    fenv_t all;

    static Environment current() {
        Environment now;
        fegetenv(&now.all);
        return now;
    }
    bool has_default_mode() const { return false; }  // C cannot tell
    static void set_default() { fesetenv(FE_DFL_ENV); }
    void restore() const { fesetenv(&all); }
};
#endif

// The default mode for as long as this lives, and then the environment as it was found.
struct DefaultMode {
    const Environment found = Environment::current();
    DefaultMode() { if (!found.has_default_mode()) Environment::set_default(); }
    DefaultMode(const DefaultMode&) = delete;
    ~DefaultMode() { found.restore(); }
};

// For a function of numbers, where the cost of a second look at the environment would show.
template <class Result, class... Arguments>
__attribute__((noinline)) Result switching_mode(Result (*volatile opaque)(Arguments...), Arguments... arguments) {
    DefaultMode mode;
    return opaque(arguments...);
}
template <auto function, class... Arguments>
auto in_default_mode(Arguments... arguments) {
    if (Environment::current().has_default_mode()) return function(arguments...);
    return switching_mode(function, arguments...);
}
