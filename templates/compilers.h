#if !defined(KGEN_GNU) && (defined(__GNUC__) || defined(__clang__))
#define KGEN_GNU 1  // with 0, all that is left is ISO C++
#elif !defined(KGEN_GNU) && defined(_MSC_VER)
#define KGEN_MSVC 1
#endif
#if ((KGEN_GNU && defined(__x86_64__)) || (KGEN_MSVC && defined(_M_X64))) && !defined(_M_ARM64EC)
#define KGEN_X86 1
#else
#define KGEN_X86 0
#endif

#if (defined(__i386__) && !defined(__SSE2_MATH__)) || (defined(_M_IX86_FP) && _M_IX86_FP < 2)
#error "x87 arithmetic rounds too late for this code. Compile it with -msse2 -mfpmath=sse, or /arch:SSE2."
#endif

#if KGEN_X86 && defined(_WIN32)
#include <emmintrin.h>
#endif

#if KGEN_X86 && defined(_WIN32) && defined(__GNUC__) && !defined(__clang__)
// MinGW's GCC can put a vector on the stack at 16 bytes' alignment, and move it as if it had its own (bug 54412).
// So the assembler is told to make every such move an unaligned one, which is no slower.
#define KGEN_UNALIGNED(aligned, any) ".macro " aligned " operands:vararg\n" any " \\operands\n.endm\n"
__asm__(".ifndef .Lkgen_unaligned\n.set .Lkgen_unaligned, 1\n"
        KGEN_UNALIGNED("vmovaps", "vmovups") KGEN_UNALIGNED("vmovapd", "vmovupd") KGEN_UNALIGNED("vmovdqa", "vmovdqu")
        KGEN_UNALIGNED("vmovdqa32", "vmovdqu32") KGEN_UNALIGNED("vmovdqa64", "vmovdqu64") ".endif");
#undef KGEN_UNALIGNED
#endif

#if KGEN_GNU
#define KGEN_INLINE __attribute__((always_inline, unused)) KGEN_TARGET inline
#define KGEN_OUTLINE __attribute__((noinline, unused)) KGEN_TARGET
#define KGEN_FEATURES(features) __attribute__((target(features)))
#define KGEN_UNLIKELY(condition) __builtin_expect(condition, 0)
#define KGEN_UNROLL _Pragma("GCC unroll 16")
#define KGEN_LIBM(function) __builtin_##function
#define KGEN_INFINITY __builtin_inff()
#define KGEN_NAN __builtin_nanf("")
#define KGEN_POPCOUNT __builtin_popcount
#define KGEN_ASM(otherwise, ...) __asm__(__VA_ARGS__)
#define KGEN_REGISTER(V, Native, T) Native v;
#else
#include <math.h>
#if KGEN_MSVC
#include <intrin.h>
#define KGEN_INLINE __forceinline
#define KGEN_OUTLINE __declspec(noinline)
#else
#define KGEN_INLINE inline
#define KGEN_OUTLINE
#endif
#define KGEN_FEATURES(features)
#define KGEN_UNLIKELY(condition) (condition)
#define KGEN_UNROLL
#define KGEN_LIBM(function) ::function
#define KGEN_INFINITY INFINITY
#define KGEN_NAN NAN
#define KGEN_POPCOUNT __popcnt
#define KGEN_ASM(otherwise, ...) otherwise
#define KGEN_REGISTER(V, Native, T) Lanes<Native, T> v; V(Lanes<Native, T> given) : v(given) {}
#endif
