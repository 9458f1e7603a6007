// What needs no vectors.

// An array that may be empty.
template <class T, size_t N> struct Several {
  alignas(64) T items[N];
  T& operator[](size_t i) { return items[i]; }
  const T& operator[](size_t i) const { return items[i]; }
};
template <class T> struct Several<T, 0> {};

template <class A, class B> struct Same { static constexpr bool value = false; };
template <class A> struct Same<A, A> { [[maybe_unused]] static constexpr bool value = true; };

template <bool Condition, class A, class B> struct Either { using Type = A; };
template <class A, class B> struct Either<false, A, B> { using Type = B; };

// For a host that runs faster than the model: one of the model's samples lasts `whole + fraction` of the host's.
struct Delay {
  static constexpr uint32_t longest = 16;
  uint32_t whole;
  float fraction;
};

// The compiler's scheduler moves no instruction across this.
KGEN_INLINE void keep_order() { KGEN_ASM(, ""); }

// By the exponent's bits, which no compiler flag can reason away.
inline uint32_t exponent_field(float a) {
  uint32_t bits;
  memcpy(&bits, &a, sizeof bits);
  return bits >> 23 & 0xff;
}
inline bool is_finite(float a) { return exponent_field(a) != 0xff; }
// Weight decay leaves subnormal weights, which would slow every step. They are read as 0.
inline float unless_subnormal(float a) { return exponent_field(a) ? a : 0; }
inline float magnitude(float a) { return a < 0 ? -a : a; }

// On silence a state can decay into subnormal numbers, which many processors handle far more slowly. Until
// `restore`, they are flushed to zero. A host that does so already saves the two writes. A destructor would tie
// C programs to the C++ library.
#if KGEN_X86 || (KGEN_GNU && defined(__aarch64__))
struct FlushToZero {
#if KGEN_X86
  using Mode = uint32_t;
  static constexpr Mode flush = 1 << 15;
#if KGEN_GNU
  static Mode get() { Mode mode; __asm__ __volatile__("stmxcsr %0" : "=m"(mode)); return mode; }
  static void set(Mode mode) { __asm__ __volatile__("ldmxcsr %0" : : "m"(mode) : "memory"); }
#else
  static Mode get() { return _mm_getcsr(); }
  static void set(Mode mode) { _mm_setcsr(mode); }
#endif
#else
  using Mode = uint64_t;
  static constexpr Mode flush = 1 << 24;
  static Mode get() { Mode mode; __asm__ __volatile__("mrs %0, fpcr" : "=r"(mode)); return mode; }
  static void set(Mode mode) { __asm__ __volatile__("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif
  const Mode found;
  explicit FlushToZero(bool wanted) : found(wanted ? get() : flush) { if (!(found & flush)) set(found | flush); }
  void restore() const { if (!(found & flush)) set(found); }
};
#else
struct FlushToZero {
  explicit FlushToZero(bool) {}
  void restore() const {}
};
#endif
