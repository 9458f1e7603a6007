// AVX2 and FMA. Division and square root are assembly, which -Ofast cannot turn into estimates.

struct M32 { __m256 v; };
struct M64 { __m256d v; };

struct F32 {
  [[maybe_unused]] static constexpr size_t lanes = 8, permuted = 8;
  KGEN_REGISTER(F32, __m256, float)
  F32() = default;
  KGEN_INLINE F32(__m256 native) : v(native) {}
  KGEN_INLINE F32(float number) : v(_mm256_set1_ps(number)) {}
  KGEN_INLINE static F32 pin(__m256 native) { KGEN_PIN(native); return native; }
  KGEN_INLINE static F32 from(__m256i pattern) { return _mm256_castsi256_ps(pattern); }
  KGEN_INLINE static F32 bits(uint32_t pattern) { auto all = _mm256_set1_epi32(int32_t(pattern)); KGEN_PIN(all); return from(all); }
  KGEN_INLINE __m256i integers() const { return _mm256_castps_si256(v); }
};

struct F64 {
  [[maybe_unused]] static constexpr size_t lanes = 4, permuted = 4;
  KGEN_REGISTER(F64, __m256d, double)
  F64() = default;
  KGEN_INLINE F64(__m256d native) : v(native) {}
  KGEN_INLINE F64(double number) : v(_mm256_set1_pd(number)) {}
  KGEN_INLINE static F64 pin(__m256d native) { KGEN_PIN(native); return native; }
  KGEN_INLINE static F64 from(__m256i pattern) { return _mm256_castsi256_pd(pattern); }
  KGEN_INLINE static F64 bits(uint64_t pattern) { auto all = _mm256_set1_epi64x(int64_t(pattern)); KGEN_PIN(all); return from(all); }
  KGEN_INLINE __m256i integers() const { return _mm256_castpd_si256(v); }
};

// For each mask of eight lanes, the shuffles that bring the chosen ones to the front and back: 4 bits a lane.
struct Orders { uint32_t packing[256], unpacking[256]; };
constexpr Orders list_orders() {
  Orders all{};
  for (uint32_t mask = 0; mask < 256; ++mask) {
    for (uint32_t lane = 0, place = 0; lane < 8; ++lane) {
      if (mask >> lane & 1) all.packing[mask] |= lane << 4 * place, all.unpacking[mask] |= place++ << 4 * lane;
    }
  }
  return all;
}
[[maybe_unused]] constexpr Orders orders = list_orders();
template <class V> KGEN_INLINE V shuffle(const uint32_t* by_mask, V mask, V a) {
  const __m256i order = _mm256_set1_epi32(int32_t(by_mask[_mm256_movemask_ps(F32::from(mask.integers()).v)]));
  const __m256i lanes = _mm256_srlv_epi32(order, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
  return V::from(_mm256_permutevar8x32_epi32(a.integers(), lanes));
}

// The operations that differ between the two types only in the intrinsic's suffix.
#define KGEN_OPERATIONS(V, M, T, ps, epi) \
  KGEN_INLINE V operator+(V a, V b) { return V::pin(_mm256_add_##ps(a.v, b.v)); } \
  KGEN_INLINE V operator-(V a, V b) { return V::pin(_mm256_sub_##ps(a.v, b.v)); } \
  KGEN_INLINE V operator*(V a, V b) { return V::pin(_mm256_mul_##ps(a.v, b.v)); } \
  KGEN_INLINE V operator/(V a, V b) { \
    V r; \
    KGEN_ASM(r = _mm256_div_##ps(a.v, b.v), "vdiv" #ps " {%2, %1, %0|%0, %1, %2}" : "=x"(r.v) : "x"(a.v), "x"(b.v)); \
    return r; \
  } \
  KGEN_INLINE V sqrt(V a) { KGEN_ASM(a = _mm256_sqrt_##ps(a.v), "vsqrt" #ps " %0, %0" : "+x"(a.v)); return a; } \
  KGEN_INLINE V fma(V a, V b, V c) { return V::pin(_mm256_fmadd_##ps(a.v, b.v, c.v)); } \
  KGEN_INLINE V fms(V a, V b, V c) { return V::pin(_mm256_fmsub_##ps(a.v, b.v, c.v)); } \
  KGEN_INLINE V fnma(V a, V b, V c) { return V::pin(_mm256_fnmadd_##ps(a.v, b.v, c.v)); } \
  KGEN_INLINE V abs(V a) { return _mm256_andnot_##ps(sign_bit(a).v, a.v); } \
  KGEN_INLINE V operator-(V a) { return _mm256_xor_##ps(sign_bit(a).v, a.v); } \
  KGEN_INLINE V minimum(V a, V b) { return _mm256_min_##ps(a.v, b.v); } \
  KGEN_INLINE V maximum(V a, V b) { return _mm256_max_##ps(a.v, b.v); } \
  KGEN_INLINE V round(V a) { return _mm256_round_##ps(a.v, _MM_FROUND_NO_EXC); } \
  KGEN_INLINE V floor(V a) { return _mm256_round_##ps(a.v, _MM_FROUND_NO_EXC | _MM_FROUND_TO_NEG_INF); } \
  KGEN_INLINE V bit_and(V a, V b) { return _mm256_and_##ps(a.v, b.v); } \
  KGEN_INLINE V bit_or(V a, V b) { return _mm256_or_##ps(a.v, b.v); } \
  KGEN_INLINE V bit_xor(V a, V b) { return _mm256_xor_##ps(a.v, b.v); } \
  KGEN_INLINE V int_add(V a, V b) { return V::from(_mm256_add_##epi(a.integers(), b.integers())); } \
  KGEN_INLINE V int_sub(V a, V b) { return V::from(_mm256_sub_##epi(a.integers(), b.integers())); } \
  template <int N> KGEN_INLINE V shift_left(V a) { return V::from(_mm256_slli_##epi(a.integers(), N)); } \
  template <int N> KGEN_INLINE V shift_right(V a) { return V::from(_mm256_srli_##epi(a.integers(), N)); } \
  KGEN_INLINE M operator<(V a, V b) { return {_mm256_cmp_##ps(a.v, b.v, _CMP_LT_OQ)}; } \
  KGEN_INLINE M operator<=(V a, V b) { return {_mm256_cmp_##ps(a.v, b.v, _CMP_LE_OQ)}; } \
  KGEN_INLINE M operator==(V a, V b) { return {_mm256_cmp_##ps(a.v, b.v, _CMP_EQ_OQ)}; } \
  KGEN_INLINE M is_nan(V a) { return {_mm256_cmp_##ps(a.v, a.v, _CMP_UNORD_Q)}; } \
  KGEN_INLINE M operator&(M a, M b) { return {_mm256_and_##ps(a.v, b.v)}; } \
  KGEN_INLINE M operator|(M a, M b) { return {_mm256_or_##ps(a.v, b.v)}; } \
  KGEN_INLINE M operator!(M a) { return {V::from(_mm256_xor_si256(V(a.v).integers(), _mm256_set1_epi64x(-1))).v}; } \
  KGEN_INLINE bool any(M a) { return _mm256_movemask_##ps(a.v) != 0; } \
  KGEN_INLINE bool all(M a) { return _mm256_movemask_##ps(a.v) == (1 << V::lanes) - 1; } \
  KGEN_INLINE V select(M m, V a, V b) { \
    /* GCC 12 puts a needless comparison before the intrinsic. */ \
    V r; \
    KGEN_ASM(r = _mm256_blendv_##ps(b.v, a.v, m.v), \
             "vblendv" #ps " {%3, %2, %1, %0|%0, %1, %2, %3}" : "=x"(r.v) : "x"(b.v), "x"(a.v), "x"(m.v)); \
    return r; \
  } \
  KGEN_INLINE V zero_unless(M m, V a) { return _mm256_and_##ps(m.v, a.v); } \
  KGEN_INLINE V zero_where(M m, V a) { return _mm256_andnot_##ps(m.v, a.v); } \
  /* Sets only the sign bits, which are all that `select` reads. */ \
  template <int N> KGEN_INLINE M has_bit(V a) { return {shift_left<8 * sizeof(T) - 1 - N>(a).v}; } \
  KGEN_INLINE size_t packed(M m) { return size_t(KGEN_POPCOUNT(unsigned(_mm256_movemask_##ps(m.v)))); } \
  KGEN_INLINE void pack(T* queue, M m, V a) { _mm256_storeu_##ps(queue, shuffle(orders.packing, V(m.v), a).v); } \
  KGEN_INLINE void unpack(V& a, M m, const T* queue) { \
    a = select(m, shuffle(orders.unpacking, V(m.v), V(_mm256_loadu_##ps(queue))), a); \
  } \
  KGEN_INLINE void load(V& a, const T* p) { a = _mm256_loadu_##ps(p); } \
  KGEN_INLINE void store(T* p, V a) { _mm256_storeu_##ps(p, a.v); } \
  KGEN_INLINE void stream(T* p, V a) { _mm256_stream_##ps(p, a.v); }

KGEN_INLINE F32 sign_bit(F32) { return F32::bits(1u << 31); }
KGEN_INLINE F64 sign_bit(F64) { return F64::bits(1ull << 63); }
KGEN_OPERATIONS(F32, M32, float, ps, epi32)
KGEN_OPERATIONS(F64, M64, double, pd, epi64)
#undef KGEN_OPERATIONS

KGEN_INLINE void finish_streaming() { _mm_sfence(); }

// A table of up to 16 bytes stands in each half of the register. Shuffles within a half are much the faster.
template <class V> KGEN_INLINE V shuffle_bytes(const void* table, V places) {
  return V::from(_mm256_shuffle_epi8(_mm256_loadu_si256(static_cast<const __m256i*>(table)), places.integers()));
}
KGEN_INLINE __m256i byte_places() {
  return _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908, 0x0706050403020100, 0x0f0e0d0c0b0a0908);
}
template <size_t N> KGEN_INLINE F32 permute(const float* table, F32 index) {
  if constexpr (N <= 4) return shuffle_bytes(table, F32(_mm256_permutevar_ps(F32::from(byte_places()).v, index.integers())));
  return _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), index.integers());
}
template <size_t N> KGEN_INLINE F64 permute(const double* table, F64 index) {
  const __m256i twice = int_add(index, index).integers();
  if constexpr (N <= 2) return shuffle_bytes(table, F64(_mm256_permutevar_pd(F64::from(byte_places()).v, twice)));
  // Entry i is the floats 2i and 2i + 1.
  const __m256i halves = _mm256_or_si256(_mm256_shuffle_epi32(twice, 0xa0), _mm256_set1_epi64x(1ll << 32));
  return _mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(_mm256_loadu_pd(table)), halves));
}

KGEN_INLINE void split(F32 a, F64& low, F64& high) {
  low = _mm256_cvtps_pd(_mm256_castps256_ps128(a.v));
  high = _mm256_cvtps_pd(_mm256_extractf128_ps(a.v, 1));
}
KGEN_INLINE F32 join(F64 low, F64 high) { return _mm256_set_m128(_mm256_cvtpd_ps(high.v), _mm256_cvtpd_ps(low.v)); }
KGEN_INLINE void split(M32 a, M64& low, M64& high) {
  low = {_mm256_castps_pd(_mm256_permutevar8x32_ps(a.v, _mm256_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3)))};
  high = {_mm256_castps_pd(_mm256_permutevar8x32_ps(a.v, _mm256_setr_epi32(4, 4, 5, 5, 6, 6, 7, 7)))};
}
KGEN_INLINE M32 join(M64 low, M64 high) {
  const __m256 evens = _mm256_shuffle_ps(_mm256_castpd_ps(low.v), _mm256_castpd_ps(high.v), 0x88);
  return {_mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(evens), 0xd8))};
}

KGEN_INLINE __m128i load_128(const void* p) { return _mm_loadu_si128(static_cast<const __m128i*>(p)); }
KGEN_INLINE void store_128(void* p, __m128i a) { _mm_storeu_si128(static_cast<__m128i*>(p), a); }
KGEN_INLINE F32 load_shorts(const void* p) { return F32::from(_mm256_cvtepu16_epi32(load_128(p))); }
KGEN_INLINE void store_shorts(void* p, F32 a) {
  store_128(p, _mm_packus_epi32(_mm256_castsi256_si128(a.integers()), _mm256_extracti128_si256(a.integers(), 1)));
}
// In assembly, so that callers need only -mavx2 -mfma. Every CPU with those has F16C.
KGEN_INLINE void load(F32& a, const Half* p) {
  KGEN_ASM(a = _mm256_cvtph_ps(load_128(p)), "vcvtph2ps {%1, %0|%0, %1}" : "=x"(a.v) : "x"(load_128(p)));
}
KGEN_INLINE void store(Half* p, F32 a) {
  __m128i halves;
  KGEN_ASM(halves = _mm256_cvtps_ph(a.v, 0), "vcvtps2ph {$0, %1, %0|%0, %1, 0}" : "=x"(halves) : "x"(a.v));
  store_128(p, halves);
}
