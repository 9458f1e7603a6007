// The operations of a packed kernel, whose lanes hold different steps of one element. For AVX2 and AVX-512.
#ifndef __clang__
#pragma GCC optimize("no-schedule-insns")  // with so many values at hand, it only adds spills
#endif

template <uint64_t... patterns> KGEN_INLINE F64 constants() {
  alignas(F64) static constexpr uint64_t all[] = {patterns...};
  F64 a;
  memcpy(&a.v, all, sizeof all);
  return a;
}

// The lanes at these places in `a` and then `b`. GCC 12 gets some of them wrong as a __builtin_shuffle.
#if KGEN_LANES == 8
template <int... places> KGEN_INLINE F64 pick(F64 a, F64 b) {
  const __m512i order = constants<places...>().integers();
  return ((places < 8) && ...) ? _mm512_permutexvar_pd(order, a.v) : _mm512_permutex2var_pd(a.v, order, b.v);
}
#else
template <int i, int j, int k, int l> KGEN_INLINE F64 pick(F64 a, F64 b) {
  constexpr int of_b = i / 4 | j / 4 << 1 | k / 4 << 2 | l / 4 << 3, in_place = 0xe4;
  constexpr int in_a = (i < 4 ? i : 0) | (j < 4 ? j : 1) << 2 | (k < 4 ? k : 2) << 4 | (l < 4 ? l : 3) << 6;
  constexpr int in_b = (i < 4 ? 0 : i - 4) | (j < 4 ? 1 : j - 4) << 2 | (k < 4 ? 2 : k - 4) << 4 | (l < 4 ? 3 : l - 4) << 6;
  if constexpr (in_a != in_place) a = _mm256_permute4x64_pd(a.v, in_a);
  if constexpr (in_b != in_place) b = _mm256_permute4x64_pd(b.v, in_b);
  return of_b ? _mm256_blend_pd(a.v, b.v, of_b) : a.v;
}
#endif
