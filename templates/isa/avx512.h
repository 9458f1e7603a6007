// AVX-512 F and DQ. Division and square root are assembly, which -Ofast cannot turn into estimates.

struct M32 { __mmask16 v; };
struct M64 { __mmask8 v; };

struct F32 {
  [[maybe_unused]] static constexpr size_t lanes = 16, permuted = 32;
  KGEN_REGISTER(F32, __m512, float)
  F32() = default;
  KGEN_INLINE F32(__m512 native) : v(native) {}
  KGEN_INLINE F32(float number) : v(_mm512_set1_ps(number)) {}
  KGEN_INLINE static F32 pin(__m512 native) { KGEN_PIN(native); return native; }
  KGEN_INLINE static F32 from(__m512i pattern) { return _mm512_castsi512_ps(pattern); }
  KGEN_INLINE static F32 bits(uint32_t pattern) { auto all = _mm512_set1_epi32(int32_t(pattern)); KGEN_PIN(all); return from(all); }
  KGEN_INLINE __m512i integers() const { return _mm512_castps_si512(v); }
};

struct F64 {
  [[maybe_unused]] static constexpr size_t lanes = 8, permuted = 16;
  KGEN_REGISTER(F64, __m512d, double)
  F64() = default;
  KGEN_INLINE F64(__m512d native) : v(native) {}
  KGEN_INLINE F64(double number) : v(_mm512_set1_pd(number)) {}
  KGEN_INLINE static F64 pin(__m512d native) { KGEN_PIN(native); return native; }
  KGEN_INLINE static F64 from(__m512i pattern) { return _mm512_castsi512_pd(pattern); }
  KGEN_INLINE static F64 bits(uint64_t pattern) { auto all = _mm512_set1_epi64(int64_t(pattern)); KGEN_PIN(all); return from(all); }
  KGEN_INLINE __m512i integers() const { return _mm512_castpd_si512(v); }
};

// The operations that differ between the two types only in the intrinsic's suffix.
#define KGEN_OPERATIONS(V, M, T, ps, epi, k) \
  KGEN_INLINE V operator+(V a, V b) { return V::pin(_mm512_add_##ps(a.v, b.v)); } \
  KGEN_INLINE V operator-(V a, V b) { return V::pin(_mm512_sub_##ps(a.v, b.v)); } \
  KGEN_INLINE V operator*(V a, V b) { return V::pin(_mm512_mul_##ps(a.v, b.v)); } \
  KGEN_INLINE V operator/(V a, V b) { \
    V r; \
    KGEN_ASM(r = _mm512_div_##ps(a.v, b.v), "vdiv" #ps " {%2, %1, %0|%0, %1, %2}" : "=v"(r.v) : "v"(a.v), "v"(b.v)); \
    return r; \
  } \
  KGEN_INLINE V sqrt(V a) { KGEN_ASM(a = _mm512_sqrt_##ps(a.v), "vsqrt" #ps " %0, %0" : "+v"(a.v)); return a; } \
  KGEN_INLINE V fma(V a, V b, V c) { return V::pin(_mm512_fmadd_##ps(a.v, b.v, c.v)); } \
  KGEN_INLINE V fms(V a, V b, V c) { return V::pin(_mm512_fmsub_##ps(a.v, b.v, c.v)); } \
  KGEN_INLINE V fnma(V a, V b, V c) { return V::pin(_mm512_fnmadd_##ps(a.v, b.v, c.v)); } \
  KGEN_INLINE V abs(V a) { \
    return V::from(_mm512_and_si512(a.integers(), _mm512_xor_si512(sign_bit(a).integers(), _mm512_set1_epi64(-1)))); \
  } \
  KGEN_INLINE V operator-(V a) { return V::from(_mm512_xor_si512(a.integers(), sign_bit(a).integers())); } \
  KGEN_INLINE V minimum(V a, V b) { return _mm512_min_##ps(a.v, b.v); } \
  KGEN_INLINE V maximum(V a, V b) { return _mm512_max_##ps(a.v, b.v); } \
  KGEN_INLINE V round(V a) { return _mm512_roundscale_##ps(a.v, _MM_FROUND_NO_EXC); } \
  KGEN_INLINE V floor(V a) { return _mm512_roundscale_##ps(a.v, _MM_FROUND_NO_EXC | _MM_FROUND_TO_NEG_INF); } \
  template <int N> KGEN_INLINE V reduce(V a) { return _mm512_reduce_##ps(a.v, N << 4 | _MM_FROUND_NO_EXC); } \
  KGEN_INLINE V scale(V a, V b) { return _mm512_scalef_##ps(a.v, b.v); } \
  KGEN_INLINE V exponent(V a) { return _mm512_getexp_##ps(a.v); } \
  KGEN_INLINE V mantissa(V a) { return _mm512_getmant_##ps(a.v, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero); } \
  KGEN_INLINE V bit_and(V a, V b) { return V::from(_mm512_and_##epi(a.integers(), b.integers())); } \
  KGEN_INLINE V bit_or(V a, V b) { return V::from(_mm512_or_##epi(a.integers(), b.integers())); } \
  KGEN_INLINE V bit_xor(V a, V b) { return V::from(_mm512_xor_##epi(a.integers(), b.integers())); } \
  KGEN_INLINE V bit_select(V pattern, V a, V b) { \
    return V::from(_mm512_ternarylogic_##epi(a.integers(), b.integers(), pattern.integers(), 0xe4)); \
  } \
  KGEN_INLINE V int_add(V a, V b) { return V::from(_mm512_add_##epi(a.integers(), b.integers())); } \
  KGEN_INLINE V int_sub(V a, V b) { return V::from(_mm512_sub_##epi(a.integers(), b.integers())); } \
  template <int N> KGEN_INLINE V shift_left(V a) { return V::from(_mm512_slli_##epi(a.integers(), N)); } \
  template <int N> KGEN_INLINE V shift_right(V a) { return V::from(_mm512_srli_##epi(a.integers(), N)); } \
  KGEN_INLINE M operator<(V a, V b) { return {_mm512_cmp_##ps##_mask(a.v, b.v, _CMP_LT_OQ)}; } \
  KGEN_INLINE M operator<=(V a, V b) { return {_mm512_cmp_##ps##_mask(a.v, b.v, _CMP_LE_OQ)}; } \
  KGEN_INLINE M operator==(V a, V b) { return {_mm512_cmp_##ps##_mask(a.v, b.v, _CMP_EQ_OQ)}; } \
  KGEN_INLINE M is_nan(V a) { return {_mm512_cmp_##ps##_mask(a.v, a.v, _CMP_UNORD_Q)}; } \
  KGEN_INLINE M operator&(M a, M b) { return {_kand_##k(a.v, b.v)}; } \
  KGEN_INLINE M operator|(M a, M b) { return {_kor_##k(a.v, b.v)}; } \
  KGEN_INLINE M operator!(M a) { return {_knot_##k(a.v)}; } \
  KGEN_INLINE bool any(M a) { return !_kortestz_##k##_u8(a.v, a.v); } \
  KGEN_INLINE bool all(M a) { return _kortestc_##k##_u8(a.v, a.v); } \
  KGEN_INLINE V select(M m, V a, V b) { return _mm512_mask_mov_##ps(b.v, m.v, a.v); } \
  KGEN_INLINE V zero_unless(M m, V a) { return _mm512_maskz_mov_##ps(m.v, a.v); } \
  KGEN_INLINE V zero_where(M m, V a) { return select(m, V(T(0)), a); } \
  template <int N> KGEN_INLINE M has_bit(V a) { \
    return {_mm512_test_##epi##_mask(a.integers(), _mm512_set1_##epi(1 << N))}; \
  } \
  template <size_t N> KGEN_INLINE V permute(const T* table, V index) { \
    const auto low = _mm512_loadu_##ps(table); \
    if constexpr (N <= V::lanes) return _mm512_permutexvar_##ps(index.integers(), low); \
    else { \
      auto high = _mm512_loadu_##ps(table + V::lanes); \
      KGEN_ASM((void)0, "" : "+v"(high)); /* or GCC may load both halves again for every vector */ \
      return _mm512_permutex2var_##ps(low, index.integers(), high); \
    } \
  } \
  KGEN_INLINE size_t packed(M m) { return size_t(KGEN_POPCOUNT(m.v)); } \
  KGEN_INLINE void pack(T* queue, M m, V a) { _mm512_storeu_##ps(queue, _mm512_mask_compress_##ps(a.v, m.v, a.v)); } \
  KGEN_INLINE void unpack(V& a, M m, const T* queue) { a = _mm512_mask_expand_##ps(a.v, m.v, _mm512_loadu_##ps(queue)); } \
  KGEN_INLINE void load(V& a, const T* p) { a = _mm512_loadu_##ps(p); } \
  KGEN_INLINE void store(T* p, V a) { _mm512_storeu_##ps(p, a.v); } \
  KGEN_INLINE void stream(T* p, V a) { _mm512_stream_##ps(p, a.v); } \
  KGEN_INLINE void load(V& a, const T* p, size_t count) { \
    a = _mm512_maskz_loadu_##ps(__m##k((1u << count) - 1), p); \
  } \
  KGEN_INLINE void store(T* p, V a, size_t count) { _mm512_mask_storeu_##ps(p, __m##k((1u << count) - 1), a.v); }

KGEN_INLINE F32 sign_bit(F32) { return F32::bits(1u << 31); }
KGEN_INLINE F64 sign_bit(F64) { return F64::bits(1ull << 63); }
KGEN_OPERATIONS(F32, M32, float, ps, epi32, mask16)
KGEN_OPERATIONS(F64, M64, double, pd, epi64, mask8)
#undef KGEN_OPERATIONS

KGEN_INLINE void finish_streaming() { _mm_sfence(); }

KGEN_INLINE void split(F32 a, F64& low, F64& high) {
  low = _mm512_cvtps_pd(_mm512_castps512_ps256(a.v));
  high = _mm512_cvtps_pd(_mm512_extractf32x8_ps(a.v, 1));
}
KGEN_INLINE F32 join(F64 low, F64 high) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low.v)), _mm512_cvtpd_ps(high.v), 1);
}
KGEN_INLINE void split(M32 a, M64& low, M64& high) { low = {__mmask8(a.v)}, high = {__mmask8(a.v >> 8)}; }
KGEN_INLINE M32 join(M64 low, M64 high) { return {__mmask16(low.v | high.v << 8)}; }

KGEN_INLINE __m256i load_256(const void* p) { return _mm256_loadu_si256(static_cast<const __m256i*>(p)); }
KGEN_INLINE void store_256(void* p, __m256i a) { _mm256_storeu_si256(static_cast<__m256i*>(p), a); }
KGEN_INLINE F32 load_shorts(const void* p) { return F32::from(_mm512_cvtepu16_epi32(load_256(p))); }
KGEN_INLINE void load(F32& a, const Half* p) { a = _mm512_cvtph_ps(load_256(p)); }
KGEN_INLINE void store(Half* p, F32 a) { store_256(p, _mm512_maskz_cvtps_ph(0xffff, a.v, _MM_FROUND_TO_NEAREST_INT)); }

// bfloat16 in few operations. The permutes are in assembly, so that callers need not enable AVX-512 BW.
KGEN_INLINE void load_bfloats(F32& a, const void* p) {
  const __m512i zero = _mm512_setzero_si512(), shorts = _mm512_castsi256_si512(load_256(p));
  const __m512i places = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
  __m512i order = _mm512_or_si512(_mm512_slli_epi32(places, 16), _mm512_set1_epi32(32));  // 32 is a zero
  KGEN_ASM(order = _mm512_permutex2var_epi16(shorts, order, zero), "vpermi2w {%2, %1, %0|%0, %1, %2}" : "+v"(order) : "v"(shorts), "v"(zero));
  a = F32::from(order);
}
KGEN_INLINE void store_bfloats(void* p, F32 a) {
  const __m512i odd = _mm512_castsi256_si512(_mm256_setr_epi16(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31));
  __m512i bits = F32(_mm512_fixupimm_ps(a.v, a.v, _mm512_set1_epi32(0x33), 0)).integers();  // the default NaN for any
  bits = _mm512_ternarylogic_epi32(bits, _mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1), 0xf8);  // an odd tie goes up
  bits = _mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff));
  KGEN_ASM(bits = _mm512_permutexvar_epi16(odd, bits), "vpermw {%0, %1, %0|%0, %1, %0}" : "+v"(bits) : "v"(odd));
  store_256(p, _mm512_castsi512_si256(bits));
}
