// Any CPU: fixed blocks of 16 bytes, bitwise selects and no FMA.

#if KGEN_GNU
// The compiler's own blocks are always vectorized, and compile several times faster than loops.
template <class T> struct Blocks { typedef T Type __attribute__((vector_size(16))); };
template <class T> using Block = typename Blocks<T>::Type;
#else
template <class T> struct Block {
  T lane[16 / sizeof(T)];
  T& operator[](size_t i) { return lane[i]; }
  T operator[](size_t i) const { return lane[i]; }
};
#define KGEN_LANEWISE(op, R, result) \
  template <class T> inline auto operator op(Block<T> a, Block<T> b) { \
    Block<R> r; \
    for (size_t i = 0; i < 16 / sizeof(T); ++i) r[i] = result(a[i] op b[i]); \
    return r; \
  }
inline int32_t mask_like(float) { return -1; }
inline int64_t mask_like(double) { return -1; }
#define KGEN_ARITHMETIC(op) KGEN_LANEWISE(op, T, T)
#define KGEN_COMPARISON(op) KGEN_LANEWISE(op, decltype(mask_like(T())), mask_like(T()) *)
KGEN_ARITHMETIC(+) KGEN_ARITHMETIC(-) KGEN_ARITHMETIC(*) KGEN_ARITHMETIC(/) KGEN_ARITHMETIC(<<)
KGEN_ARITHMETIC(>>) KGEN_ARITHMETIC(&) KGEN_ARITHMETIC(|) KGEN_ARITHMETIC(^)
KGEN_COMPARISON(<) KGEN_COMPARISON(<=) KGEN_COMPARISON(==)
#undef KGEN_LANEWISE
#undef KGEN_ARITHMETIC
#undef KGEN_COMPARISON
#endif

template <class T, class From> KGEN_INLINE Block<T> bit_cast(From from) {
  Block<T> to;
  memcpy(&to, &from, sizeof to);
  return to;
}
template <class T> KGEN_INLINE Block<T> repeat(T lane) {
  if constexpr (sizeof(T) == 4) return Block<T>{lane, lane, lane, lane};
  else return Block<T>{lane, lane};
}

#if KGEN_X86 && defined(_WIN32)  // the sqrt of MinGW's library rounds twice
KGEN_INLINE double root(double a) { return _mm_cvtsd_f64(_mm_sqrt_pd(_mm_set1_pd(a))); }
#else
KGEN_INLINE double root(double a) { return KGEN_LIBM(sqrt)(a); }
#endif
KGEN_INLINE float root(float a) {
#if defined(__clang__)  // its -Ofast would estimate the root of a float
  double wide = a;
  KGEN_PIN(wide);
  return float(root(wide));
#else
  return KGEN_LIBM(sqrtf)(a);
#endif
}

template <class U> struct Mask {
  Block<U> v;
  KGEN_INLINE friend Mask operator&(Mask a, Mask b) { return {a.v & b.v}; }
  KGEN_INLINE friend Mask operator|(Mask a, Mask b) { return {a.v | b.v}; }
  KGEN_INLINE friend Mask operator!(Mask a) { return {a.v ^ repeat(~U(0))}; }
  KGEN_INLINE friend bool any(Mask a) { return (bit_cast<uint64_t>(a.v)[0] | bit_cast<uint64_t>(a.v)[1]) != 0; }
  KGEN_INLINE friend bool all(Mask a) { return !~(bit_cast<uint64_t>(a.v)[0] & bit_cast<uint64_t>(a.v)[1]); }
};

template <class T, class U> struct Floats {
  using V = Floats;
  using M = Mask<U>;
  static constexpr size_t lanes = 16 / sizeof(T), permuted = 1;
  Block<T> v;
  Floats() = default;
  KGEN_INLINE Floats(Block<T> native) : v(native) {}
  KGEN_INLINE Floats(T number) : v(repeat(number)) {}
  KGEN_INLINE static V pin(Block<T> native) { KGEN_PIN(native); return native; }
  KGEN_INLINE static V from(Block<U> pattern) { return bit_cast<T>(pattern); }
  KGEN_INLINE static V bits(U pattern) { auto all = repeat(pattern); KGEN_PIN(all); return from(all); }
  KGEN_INLINE Block<U> integers() const { return bit_cast<U>(v); }

  KGEN_INLINE friend V operator+(V a, V b) { return pin(a.v + b.v); }
  KGEN_INLINE friend V operator-(V a, V b) { return pin(a.v - b.v); }
  KGEN_INLINE friend V operator*(V a, V b) { return pin(a.v * b.v); }
  KGEN_INLINE friend V operator/(V a, V b) { return pin(a.v / pin(b.v).v); }
  KGEN_INLINE friend V fma(V a, V b, V c) { return a * b + c; }
  KGEN_INLINE friend V sqrt(V a) {
    KGEN_UNROLL for (size_t i = 0; i < lanes; ++i) a.v[i] = root(T(a.v[i]));
    return a;
  }
  KGEN_INLINE friend V abs(V a) { return bit_and(a, bits(~U(0) >> 1)); }
  KGEN_INLINE friend V operator-(V a) { return bit_xor(a, bits(~(~U(0) >> 1))); }
  KGEN_INLINE friend V minimum(V a, V b) { return select(a < b, a, b); }
  KGEN_INLINE friend V maximum(V a, V b) { return select(b < a, a, b); }
  KGEN_INLINE friend V bit_and(V a, V b) { return from(a.integers() & b.integers()); }
  KGEN_INLINE friend V bit_or(V a, V b) { return from(a.integers() | b.integers()); }
  KGEN_INLINE friend V bit_xor(V a, V b) { return from(a.integers() ^ b.integers()); }
  KGEN_INLINE friend V int_add(V a, V b) { return from(a.integers() + b.integers()); }
  KGEN_INLINE friend V int_sub(V a, V b) { return from(a.integers() - b.integers()); }
  KGEN_INLINE friend M operator<(V a, V b) { return {bit_cast<U>(a.v < b.v)}; }
  KGEN_INLINE friend M operator<=(V a, V b) { return {bit_cast<U>(a.v <= b.v)}; }
  KGEN_INLINE friend M operator==(V a, V b) { return {bit_cast<U>(a.v == b.v)}; }
  KGEN_INLINE friend M is_nan(V a) { return !(a == pin(a.v)); }
  KGEN_INLINE friend V zero_unless(M m, V a) { return from(m.v & a.integers()); }
  KGEN_INLINE friend V zero_where(M m, V a) { return zero_unless(!m, a); }
  KGEN_INLINE friend V select(M m, V a, V b) { return bit_or(zero_unless(m, a), zero_where(m, b)); }
  KGEN_INLINE friend void load(V& a, const T* p) { memcpy(&a.v, p, 16); }
  KGEN_INLINE friend void store(T* p, V a) { memcpy(p, &a.v, 16); }
};

using M32 = Mask<uint32_t>;
using M64 = Mask<uint64_t>;
using F32 = Floats<float, uint32_t>;
using F64 = Floats<double, uint64_t>;

template <int N, class T, class U> KGEN_INLINE Floats<T, U> shift_left(Floats<T, U> a) {
  return a.from(a.integers() << repeat(U(N)));
}
template <int N, class T, class U> KGEN_INLINE Floats<T, U> shift_right(Floats<T, U> a) {
  return a.from(a.integers() >> repeat(U(N)));
}
template <int N, class T, class U> KGEN_INLINE Mask<U> has_bit(Floats<T, U> a) {
  return {repeat(U(0)) - (shift_right<N>(a).integers() & repeat(U(1)))};
}
template <size_t N, class T, class V> KGEN_INLINE V permute(const T* table, V) { return *table; }

KGEN_INLINE void split(F32 a, F64& low, F64& high) {
  low = Block<double>{a.v[0], a.v[1]}, high = Block<double>{a.v[2], a.v[3]};
}
KGEN_INLINE F32 join(F64 low, F64 high) {
  return F32::pin(Block<float>{float(low.v[0]), float(low.v[1]), float(high.v[0]), float(high.v[1])});
}
KGEN_INLINE void split(M32 a, M64& low, M64& high) {
  low = {bit_cast<uint64_t>(Block<uint32_t>{a.v[0], a.v[0], a.v[1], a.v[1]})};
  high = {bit_cast<uint64_t>(Block<uint32_t>{a.v[2], a.v[2], a.v[3], a.v[3]})};
}
KGEN_INLINE M32 join(M64 low, M64 high) {
  const Block<uint32_t> a = bit_cast<uint32_t>(low.v), b = bit_cast<uint32_t>(high.v);
  return {Block<uint32_t>{a[0], a[2], b[0], b[2]}};
}

KGEN_INLINE F32 load_shorts(const void* p) {
  uint16_t s[4];
  memcpy(s, p, sizeof s);
  return F32::from(Block<uint32_t>{s[0], s[1], s[2], s[3]});
}
KGEN_INLINE void store_shorts(void* p, F32 a) {
  const Block<uint32_t> i = a.integers();
  const uint16_t s[4] = {uint16_t(i[0]), uint16_t(i[1]), uint16_t(i[2]), uint16_t(i[3])};
  memcpy(p, s, sizeof s);
}
KGEN_INLINE void load(F32& a, const Half* p) {
  const F32 half = load_shorts(p), sign = bit_and(shift_left<16>(half), F32::bits(0x80000000));
  // With the exponent field in place and rebiased, only the least and greatest fields need more work.
  const F32 size = int_add(shift_left<13>(bit_and(half, F32::bits(0x7fff))), F32::bits(112 << 23));
  const F32 finite = select(size < 0x1p-14f, (size - 0x1p-15f) * 2.0f, size);
  a = bit_or(sign, select(size < 0x1p16f, finite, bit_or(size, F32::bits(0x7f800000))));
}
KGEN_INLINE void store(Half* p, F32 a) {
  const F32 size = minimum(0x1p16f, abs(a)), sign = shift_right<16>(bit_and(a, F32::bits(0x80000000)));
  // Adding 2^13 times the binade rounds to half precision, and leaves the mantissa in the low bits.
  const F32 binade = bit_and(maximum(size, 0x1p-14f), F32::bits(0x7f800000)), magic = binade * 0x1p13f;
  const F32 half = int_add(int_sub(size + magic, magic), shift_right<13>(int_sub(binade, 0x1p-14f)));
  store_shorts(p, bit_or(sign, select(is_nan(a), F32::bits(0x7e00), half)));
}
