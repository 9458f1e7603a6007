// A core with no vector unit: one lane, plain branches, and doubles only on rare paths.

template <class To, class From> KGEN_INLINE To bit_cast(From from) {
  To to;
#if KGEN_GNU
  __builtin_memcpy(&to, &from, sizeof to);  // under -ffreestanding, memcpy would be a call
#else
  memcpy(&to, &from, sizeof to);
#endif
  return to;
}

// On Arm, a float can be hidden from the optimizer at no cost. Clang needs that of every result. GCC needs it
// of a clamp's bound, or it computes what follows once for each outcome.
template <class T> KGEN_INLINE T opaque(T number) { return number; }
template <class T> KGEN_INLINE T pinned(T number) { KGEN_PIN(number); return number; }
#if KGEN_GNU && defined(__arm__) && defined(__ARM_FP)
KGEN_INLINE float opaque(float number) { __asm__("" : "+t"(number)); return number; }
#if defined(__clang__)
KGEN_INLINE float pinned(float number) { return opaque(number); }
#endif
#endif

KGEN_INLINE float root(float a) { return KGEN_LIBM(sqrtf)(a); }
KGEN_INLINE double root(double a) { return KGEN_LIBM(sqrt)(a); }
KGEN_INLINE float size_of(float a) { return KGEN_LIBM(fabsf)(a); }
KGEN_INLINE double size_of(double a) { return KGEN_LIBM(fabs)(a); }

struct Mask {
  bool v;
  KGEN_INLINE friend Mask operator&(Mask a, Mask b) { return {a.v && b.v}; }
  KGEN_INLINE friend Mask operator|(Mask a, Mask b) { return {a.v || b.v}; }
  KGEN_INLINE friend Mask operator!(Mask a) { return {!a.v}; }
  KGEN_INLINE friend bool any(Mask a) { return a.v; }
  KGEN_INLINE friend bool all(Mask a) { return a.v; }
};

template <class T, class U> struct Float {
  using V = Float;
  [[maybe_unused]] static constexpr size_t lanes = 1;
  T v;
  Float() = default;
  KGEN_INLINE Float(T number) : v(number) {}
  KGEN_INLINE static V pin(T number) { return pinned(number); }
  KGEN_INLINE static V from(U pattern) { return bit_cast<T>(pattern); }
  KGEN_INLINE static V bits(U pattern) { return pin(bit_cast<T>(pattern)); }
  KGEN_INLINE U integer() const { return bit_cast<U>(v); }

  KGEN_INLINE friend V operator+(V a, V b) { return pin(a.v + b.v); }
  KGEN_INLINE friend V operator-(V a, V b) { return pin(a.v - b.v); }
  KGEN_INLINE friend V operator*(V a, V b) { return pin(a.v * b.v); }
  KGEN_INLINE friend V operator/(V a, V b) { return pin(a.v / pin(b.v).v); }
  KGEN_INLINE friend V operator-(V a) { return -a.v; }
  KGEN_INLINE friend V sqrt(V a) { return pin(root(a.v)); }
  KGEN_INLINE friend V abs(V a) { return size_of(a.v); }
  // A clamp has its bound first. As a branch, it costs less than as a move.
  KGEN_INLINE static V seldom(Mask m, V a, V b) {
    if (KGEN_UNLIKELY(m.v)) b = opaque(a.v);
    return b;
  }
  KGEN_INLINE friend V minimum(V a, V b) { return seldom(a < b, a, b); }
  KGEN_INLINE friend V maximum(V a, V b) { return seldom(b < a, a, b); }
  KGEN_INLINE friend V bit_and(V a, V b) { return from(a.integer() & b.integer()); }
  KGEN_INLINE friend V bit_or(V a, V b) { return from(a.integer() | b.integer()); }
  KGEN_INLINE friend V bit_xor(V a, V b) { return from(a.integer() ^ b.integer()); }
  KGEN_INLINE friend V int_add(V a, V b) { return from(a.integer() + b.integer()); }
  KGEN_INLINE friend V int_sub(V a, V b) { return from(a.integer() - b.integer()); }
  KGEN_INLINE friend Mask operator<(V a, V b) { return {a.v < b.v}; }
  KGEN_INLINE friend Mask operator<=(V a, V b) { return {a.v <= b.v}; }
  KGEN_INLINE friend Mask operator==(V a, V b) {
#if KGEN_GNU
    // A guard compares flags with 1. As integers, they need not go back to the FPU.
    if (__builtin_constant_p(a.v) && a.v == 1) return {a.integer() == b.integer()};
#endif
    return {a.v == b.v};
  }
  KGEN_INLINE friend Mask is_nan(V a) { return !(a == pin(a.v)); }
  KGEN_INLINE friend V select(Mask m, V a, V b) { return m.v ? a.v : b.v; }
  KGEN_INLINE friend V zero_unless(Mask m, V a) { return select(m, a, T(0)); }
  KGEN_INLINE friend V zero_where(Mask m, V a) { return select(m, T(0), a); }
  KGEN_INLINE friend void load(V& a, const T* p) { a.v = *p; }
  KGEN_INLINE friend void store(T* p, V a) { *p = a.v; }
  KGEN_INLINE friend T first(V a) { return a.v; }
};

using F32 = Float<float, uint32_t>;
using F64 = Float<double, uint64_t>;

KGEN_INLINE F32 fma(F32 a, F32 b, F32 c) { return F32::pin(KGEN_LIBM(fmaf)(a.v, b.v, c.v)); }
KGEN_INLINE F32 fms(F32 a, F32 b, F32 c) { return fma(a, b, -c); }
KGEN_INLINE F32 fnma(F32 a, F32 b, F32 c) { return fma(-a, b, c); }

template <int N, class V> KGEN_INLINE V shift_left(V a) { return V::from(a.integer() << N); }
template <int N, class V> KGEN_INLINE V shift_right(V a) { return V::from(a.integer() >> N); }
template <int Bits, class T, class V> KGEN_INLINE V lookup(const T* table, V index) {
  return table[index.integer() % (1u << Bits)];
}

KGEN_INLINE F64 widen(F32 a) { return double(a.v); }
KGEN_INLINE F32 narrow(F64 a) { return F32::pin(float(a.v)); }
KGEN_INLINE Mask widen(Mask a) { return a; }
KGEN_INLINE Mask narrow(Mask a) { return a; }
template <class> using Wide = F64;
template <class> using MaskOf = Mask;

struct Now { [[maybe_unused]] static constexpr bool now = true; };
struct Later { [[maybe_unused]] static constexpr bool now = false; };
template <class M> struct Unless { M mask; };
KGEN_INLINE bool any(Unless<Mask> lane) { return !lane.mask.v; }

template <class Kernel, class V, class... W> KGEN_OUTLINE V subroutine(V a, W... others) {
  Kernel()(a, others..., a);
  return a;
}
template <class Part> KGEN_OUTLINE void apart(const Part& part) { part(); }
