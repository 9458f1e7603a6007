// The floating-point environment. Untaken arms raise flags, which NumPy would report as warnings.
#pragma once

#if defined(__x86_64__)
using Environment = unsigned;
inline Environment get_environment() { return __builtin_ia32_stmxcsr(); }
inline void set_environment(Environment wanted) {
    // Writing the register stalls, so leave the inexact flag, which nobody reports, as it falls.
    constexpr unsigned INEXACT = 0x20;
    if ((get_environment() ^ wanted) & ~INEXACT) __builtin_ia32_ldmxcsr(wanted);
}
#else
#include <fenv.h>
using Environment = fenv_t;
inline Environment get_environment() {
    Environment current;
    fegetenv(&current);
    return current;
}
inline void set_environment(const Environment& wanted) { fesetenv(&wanted); }
#endif
