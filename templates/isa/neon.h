// NEON on AArch64. Division and square root are assembly, which -Ofast cannot turn into estimates.

struct M32 { uint32x4_t v; };
struct M64 { uint64x2_t v; };

struct F32 {
  [[maybe_unused]] static constexpr size_t lanes = 4, permuted = 16;
  float32x4_t v;
  F32() = default;
  KGEN_INLINE F32(float32x4_t native) : v(native) {}
  KGEN_INLINE F32(float number) : v(vdupq_n_f32(number)) {}
  KGEN_INLINE static F32 pin(float32x4_t native) { KGEN_PIN(native); return native; }
  KGEN_INLINE static F32 from(uint32x4_t pattern) { return vreinterpretq_f32_u32(pattern); }
  KGEN_INLINE static F32 bits(uint32_t pattern) { auto all = vdupq_n_u32(pattern); KGEN_PIN(all); return from(all); }
  KGEN_INLINE uint32x4_t integers() const { return vreinterpretq_u32_f32(v); }
};

struct F64 {
  [[maybe_unused]] static constexpr size_t lanes = 2, permuted = 8;
  float64x2_t v;
  F64() = default;
  KGEN_INLINE F64(float64x2_t native) : v(native) {}
  KGEN_INLINE F64(double number) : v(vdupq_n_f64(number)) {}
  KGEN_INLINE static F64 pin(float64x2_t native) { KGEN_PIN(native); return native; }
  KGEN_INLINE static F64 from(uint64x2_t pattern) { return vreinterpretq_f64_u64(pattern); }
  KGEN_INLINE static F64 bits(uint64_t pattern) { auto all = vdupq_n_u64(pattern); KGEN_PIN(all); return from(all); }
  KGEN_INLINE uint64x2_t integers() const { return vreinterpretq_u64_f64(v); }
};

// The operations that differ between the two types only in the intrinsic's suffix.
#define KGEN_OPERATIONS(V, M, T, f, u, shape) \
  KGEN_INLINE V operator+(V a, V b) { return V::pin(vaddq_##f(a.v, b.v)); } \
  KGEN_INLINE V operator-(V a, V b) { return V::pin(vsubq_##f(a.v, b.v)); } \
  KGEN_INLINE V operator*(V a, V b) { return V::pin(vmulq_##f(a.v, b.v)); } \
  KGEN_INLINE V operator/(V a, V b) { \
    V r; \
    __asm__("fdiv %0." shape ", %1." shape ", %2." shape : "=w"(r.v) : "w"(a.v), "w"(b.v)); \
    return r; \
  } \
  KGEN_INLINE V sqrt(V a) { __asm__("fsqrt %0." shape ", %0." shape : "+w"(a.v)); return a; } \
  KGEN_INLINE V fma(V a, V b, V c) { return V::pin(vfmaq_##f(c.v, a.v, b.v)); } \
  KGEN_INLINE V fms(V a, V b, V c) { return V::pin(vfmaq_##f(V::pin(vnegq_##f(c.v)).v, a.v, b.v)); } \
  KGEN_INLINE V fnma(V a, V b, V c) { return V::pin(vfmsq_##f(c.v, a.v, b.v)); } \
  KGEN_INLINE V abs(V a) { return vabsq_##f(a.v); } \
  KGEN_INLINE V operator-(V a) { return vnegq_##f(a.v); } \
  KGEN_INLINE V minimum(V a, V b) { return vminq_##f(a.v, b.v); } \
  KGEN_INLINE V maximum(V a, V b) { return vmaxq_##f(a.v, b.v); } \
  KGEN_INLINE V round(V a) { return vrndnq_##f(a.v); } \
  KGEN_INLINE V floor(V a) { return vrndmq_##f(a.v); } \
  KGEN_INLINE V bit_and(V a, V b) { return V::from(a.integers() & b.integers()); } \
  KGEN_INLINE V bit_or(V a, V b) { return V::from(a.integers() | b.integers()); } \
  KGEN_INLINE V bit_xor(V a, V b) { return V::from(a.integers() ^ b.integers()); } \
  KGEN_INLINE V bit_select(V pattern, V a, V b) { return vbslq_##f(pattern.integers(), a.v, b.v); } \
  KGEN_INLINE V int_add(V a, V b) { return V::from(a.integers() + b.integers()); } \
  KGEN_INLINE V int_sub(V a, V b) { return V::from(a.integers() - b.integers()); } \
  template <int N> KGEN_INLINE V shift_left(V a) { return V::from(a.integers() << N); } \
  template <int N> KGEN_INLINE V shift_right(V a) { return V::from(a.integers() >> N); } \
  KGEN_INLINE M operator<(V a, V b) { return {vcltq_##f(a.v, b.v)}; } \
  KGEN_INLINE M operator<=(V a, V b) { return {vcleq_##f(a.v, b.v)}; } \
  KGEN_INLINE M operator==(V a, V b) { return {vceqq_##f(a.v, b.v)}; } \
  KGEN_INLINE M operator&(M a, M b) { return {a.v & b.v}; } \
  KGEN_INLINE M operator|(M a, M b) { return {a.v | b.v}; } \
  KGEN_INLINE M operator!(M a) { return {~a.v}; } \
  KGEN_INLINE M is_nan(V a) { return !(a == V::pin(a.v)); } \
  KGEN_INLINE bool any(M a) { return vget_lane_u64(uint64x1_t(vmovn_u32(uint32x4_t(a.v))), 0) != 0; } \
  KGEN_INLINE bool all(M a) { return vget_lane_u64(uint64x1_t(vmovn_u32(uint32x4_t(a.v))), 0) == ~0ull; } \
  KGEN_INLINE V select(M m, V a, V b) { return vbslq_##f(m.v, a.v, b.v); } \
  KGEN_INLINE V zero_unless(M m, V a) { return V::from(a.integers() & m.v); } \
  KGEN_INLINE V zero_where(M m, V a) { return V::from(a.integers() & ~m.v); } \
  template <int N> KGEN_INLINE M has_bit(V a) { return {vtstq_##u(a.integers(), vdupq_n_##u(1 << N))}; } \
  template <size_t N> KGEN_INLINE V permute(const T* table, V index) { \
    return vreinterpretq_##f##_u8(permute_bytes<N * sizeof(T)>(table, byte_indices<N>(index))); \
  } \
  KGEN_INLINE void load(V& a, const T* p) { a = vld1q_##f(p); } \
  KGEN_INLINE void store(T* p, V a) { vst1q_##f(p, a.v); }

template <size_t N> KGEN_INLINE uint8x16_t byte_indices(F32 index) {
  const uint32x4_t entry = index.integers() & vdupq_n_u32(N - 1);
  return vreinterpretq_u8_u32(vmlaq_n_u32(vdupq_n_u32(0x03020100), entry, 0x04040404));
}
template <size_t N> KGEN_INLINE uint8x16_t byte_indices(F64 index) {
  const uint32x4_t entry = vreinterpretq_u32_u64(index.integers()) & vdupq_n_u32(N - 1);
  const uint32x4_t offsets = vreinterpretq_u32_u64(vdupq_n_u64(0x0706050403020100));
  return vreinterpretq_u8_u32(vmlaq_n_u32(offsets, vtrn1q_u32(entry, entry), 0x08080808));
}
template <size_t Bytes> KGEN_INLINE uint8x16_t permute_bytes(const void* table, uint8x16_t indices) {
  const uint8_t* bytes = static_cast<const uint8_t*>(table);
  if constexpr (Bytes <= 16) return vqtbl1q_u8(vld1q_u8(bytes), indices);
  else if constexpr (Bytes == 32) return vqtbl2q_u8(vld1q_u8_x2(bytes), indices);
  else return vqtbl4q_u8(vld1q_u8_x4(bytes), indices);
}

KGEN_OPERATIONS(F32, M32, float, f32, u32, "4s")
KGEN_OPERATIONS(F64, M64, double, f64, u64, "2d")
#undef KGEN_OPERATIONS

KGEN_INLINE void split(F32 a, F64& low, F64& high) {
  low = vcvt_f64_f32(vget_low_f32(a.v)), high = vcvt_high_f64_f32(a.v);
}
KGEN_INLINE F32 join(F64 low, F64 high) { return F32::pin(vcvt_high_f32_f64(vcvt_f32_f64(low.v), high.v)); }
KGEN_INLINE void split(M32 a, M64& low, M64& high) {
  low = {vreinterpretq_u64_u32(vzip1q_u32(a.v, a.v))}, high = {vreinterpretq_u64_u32(vzip2q_u32(a.v, a.v))};
}
KGEN_INLINE M32 join(M64 low, M64 high) { return {vmovn_high_u64(vmovn_u64(low.v), high.v)}; }

KGEN_INLINE uint16x4_t load_64(const void* p) { return vld1_u16(static_cast<const uint16_t*>(p)); }
KGEN_INLINE void store_64(void* p, uint16x4_t a) { vst1_u16(static_cast<uint16_t*>(p), a); }
KGEN_INLINE F32 load_shorts(const void* p) { return F32::from(vmovl_u16(load_64(p))); }
KGEN_INLINE void store_shorts(void* p, F32 a) { store_64(p, vmovn_u32(a.integers())); }
KGEN_INLINE void load(F32& a, const Half* p) { a = vcvt_f32_f16(vreinterpret_f16_u16(load_64(p))); }
KGEN_INLINE void store(Half* p, F32 a) { store_64(p, vreinterpret_u16_f16(vcvt_f16_f32(a.v))); }
