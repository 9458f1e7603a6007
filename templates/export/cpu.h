// What this x86 CPU and its operating system can run. The compiler's own test needs start-up code, which a
// constructor of static data may come before, and which Microsoft's libraries lack.
namespace cpu {

enum : unsigned { asked = 1, fma = 2, avx2 = 4, avx512f = 8, avx512dq = 16 };

struct Leaf { unsigned eax, ebx, ecx, edx; };

#if KGEN_GNU
inline Leaf leaf(unsigned number) {
  Leaf r;
  __asm__ volatile("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(number), "c"(0));
  return r;
}
inline unsigned saved_registers() {
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}
#else
inline Leaf leaf(unsigned number) {
  int r[4];
  __cpuidex(r, int(number), 0);
  return {unsigned(r[0]), unsigned(r[1]), unsigned(r[2]), unsigned(r[3])};
}
inline unsigned saved_registers() { return unsigned(_xgetbv(0)); }
#endif

KGEN_OUTLINE unsigned ask() {
  constexpr unsigned osxsave_avx_f16c = 7u << 27, ymm = 0x06, zmm = 0xe6;
  const unsigned basic = leaf(1).ecx;
  if (leaf(0).eax < 7 || (basic & osxsave_avx_f16c) != osxsave_avx_f16c) return asked;
  const unsigned saved = saved_registers(), extended = leaf(7).ebx;
  unsigned found = asked;
  if ((saved & ymm) == ymm) found |= (basic >> 12 & 1) * fma | (extended >> 5 & 1) * avx2;
  if ((saved & zmm) == zmm) found |= (extended >> 16 & 1) * avx512f | (extended >> 17 & 1) * avx512dq;
  return found;
}

// Threads that ask at once all store the same answer.
inline bool has(unsigned wanted) {
  static volatile unsigned known = 0;
#if KGEN_GNU
  unsigned found = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (KGEN_UNLIKELY(!found)) __atomic_store_n(&known, found = ask(), __ATOMIC_RELAXED);
#else
  unsigned found = known;
  if (!found) known = found = ask();
#endif
  return (found & wanted) == wanted;
}

}  // namespace cpu
