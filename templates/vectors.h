// Two vectors or masks side by side. Pairs nest, and their operations alternate between the halves, which
// hides latency. Pair<F64> is also what an F32 widens to.
template <class V> struct Pair {
  static constexpr size_t lanes = 2 * V::lanes;
  V low, high;
  Pair() = default;
  KGEN_INLINE Pair(const V& a, const V& b) : low(a), high(b) {}
  KGEN_INLINE Pair(float number) : low(number), high(number) {}
  KGEN_INLINE Pair(double number) : low(number), high(number) {}
  template <class U> KGEN_INLINE static Pair bits(U pattern) { return {V::bits(pattern), V::bits(pattern)}; }

#define KGEN_UNARY(f) \
  KGEN_INLINE friend Pair f(const Pair& a) { return {f(a.low), f(a.high)}; }
#define KGEN_BINARY(f) \
  KGEN_INLINE friend Pair f(const Pair& a, const Pair& b) { return {f(a.low, b.low), f(a.high, b.high)}; }
#define KGEN_TERNARY(f) \
  KGEN_INLINE friend Pair f(const Pair& a, const Pair& b, const Pair& c) { \
    return {f(a.low, b.low, c.low), f(a.high, b.high, c.high)}; \
  }
#define KGEN_OPERATOR(op) \
  KGEN_INLINE friend auto operator op(const Pair& a, const Pair& b) { \
    return Pair<decltype(a.low op b.low)>(a.low op b.low, a.high op b.high); \
  }
#define KGEN_MASKED(f) \
  template <class M> KGEN_INLINE friend Pair f(const Pair<M>& m, const Pair& a) { \
    return {f(m.low, a.low), f(m.high, a.high)}; \
  }
  KGEN_OPERATOR(+) KGEN_OPERATOR(-) KGEN_OPERATOR(*) KGEN_OPERATOR(/)
  KGEN_OPERATOR(<) KGEN_OPERATOR(<=) KGEN_OPERATOR(==) KGEN_OPERATOR(&) KGEN_OPERATOR(|)
  KGEN_UNARY(abs) KGEN_UNARY(sqrt) KGEN_UNARY(round) KGEN_UNARY(floor) KGEN_UNARY(exponent) KGEN_UNARY(mantissa)
  KGEN_BINARY(minimum) KGEN_BINARY(maximum) KGEN_BINARY(scale) KGEN_BINARY(int_add) KGEN_BINARY(int_sub)
  KGEN_BINARY(bit_and) KGEN_BINARY(bit_or) KGEN_BINARY(bit_xor)
  KGEN_TERNARY(fma) KGEN_TERNARY(fms) KGEN_TERNARY(fnma) KGEN_TERNARY(bit_select)
  KGEN_MASKED(zero_unless) KGEN_MASKED(zero_where)
#undef KGEN_UNARY
#undef KGEN_BINARY
#undef KGEN_TERNARY
#undef KGEN_OPERATOR
#undef KGEN_MASKED
  KGEN_INLINE friend Pair operator-(const Pair& a) { return {-a.low, -a.high}; }
  KGEN_INLINE friend Pair operator!(const Pair& a) { return {!a.low, !a.high}; }
  KGEN_INLINE friend bool any(const Pair& a) { return any(a.low | a.high); }
  KGEN_INLINE friend bool all(const Pair& a) { return all(a.low & a.high); }
  template <class M> KGEN_INLINE friend Pair select(const Pair<M>& m, const Pair& a, const Pair& b) {
    return {select(m.low, a.low, b.low), select(m.high, a.high, b.high)};
  }
};

template <int N, class V> KGEN_INLINE Pair<V> reduce(const Pair<V>& a) { return {reduce<N>(a.low), reduce<N>(a.high)}; }
template <int N, class V> KGEN_INLINE Pair<V> shift_left(const Pair<V>& a) {
  return {shift_left<N>(a.low), shift_left<N>(a.high)};
}
template <int N, class V> KGEN_INLINE Pair<V> shift_right(const Pair<V>& a) {
  return {shift_right<N>(a.low), shift_right<N>(a.high)};
}
template <class V> KGEN_INLINE auto is_nan(const Pair<V>& a) {
  return Pair<decltype(is_nan(a.low))>(is_nan(a.low), is_nan(a.high));
}

KGEN_INLINE float first(F32 a) { return a.v[0]; }
KGEN_INLINE double first(F64 a) { return a.v[0]; }
template <class V> KGEN_INLINE auto first(const Pair<V>& a) { return first(a.low); }

// Between float and double, lane for lane.
KGEN_INLINE Pair<F64> widen(F32 a) { Pair<F64> r; split(a, r.low, r.high); return r; }
KGEN_INLINE Pair<M64> widen(M32 a) { Pair<M64> r; split(a, r.low, r.high); return r; }
KGEN_INLINE F64 widen(F64 a) { return a; }
KGEN_INLINE F32 narrow(const Pair<F64>& a) { return join(a.low, a.high); }
KGEN_INLINE M32 narrow(const Pair<M64>& a) { return join(a.low, a.high); }
template <class V> KGEN_INLINE auto widen(const Pair<V>& a) {
  return Pair<decltype(widen(a.low))>(widen(a.low), widen(a.high));
}
template <class V> KGEN_INLINE auto narrow(const Pair<V>& a) {
  return Pair<decltype(narrow(a.low))>(narrow(a.low), narrow(a.high));
}
template <class V> using Wide = decltype(widen(V()));
template <class V> using MaskOf = decltype(V() < V());

KGEN_INLINE uint32_t pattern(float lane) { uint32_t bits; memcpy(&bits, &lane, 4); return bits; }
KGEN_INLINE uint64_t pattern(double lane) { uint64_t bits; memcpy(&bits, &lane, 8); return bits; }

// The entry at the low bits of `index`: up to four register permutes, and plain loads beyond.
template <int Bits, class T, class V> KGEN_INLINE V lookup(const T* table, V index) {
  constexpr size_t size = size_t(1) << Bits;
  if constexpr (size <= V::permuted) {
    return permute<size>(table, index);
  } else if constexpr (size <= 4 * V::permuted) {
    return select(has_bit<Bits - 1>(index), lookup<Bits - 1>(table + size / 2, index), lookup<Bits - 1>(table, index));
  } else {
    V entries = index;
    KGEN_UNROLL for (size_t i = 0; i < V::lanes; ++i) entries.v[i] = table[pattern(index.v[i]) % size];
    return entries;
  }
}
template <int Bits, class T, class V> KGEN_INLINE Pair<V> lookup(const T* table, const Pair<V>& index) {
  return {lookup<Bits>(table, index.low), lookup<Bits>(table, index.high)};
}

// A kernel runs its long rare paths now, or leaves them for later and returns the lanes that need them.
struct Now { [[maybe_unused]] static constexpr bool now = true; };
struct Later { [[maybe_unused]] static constexpr bool now = false; };

template <int N> struct Stage {};

// Vectors go to KGEN_OUTLINE functions by reference: GCC can lose the upper lanes of one that is returned.
template <class Kernel, class... V> KGEN_OUTLINE void one_vector(const Kernel& kernel, V&... operands) {
  kernel(operands...);
}
template <class Kernel, class V, class... W> KGEN_INLINE V subroutine(V a, W... others) {
  one_vector(Kernel(), a, others..., a);
  return a;
}

// One part of a long kernel, since compilers take more than linear time over a function.
template <class Part> KGEN_OUTLINE void apart(const Part& part) { part(); }

// Those lanes are a mask, or its opposite, which is then inverted only if there are any.
template <class M> KGEN_INLINE M mask_of(const M& mask) { return mask; }
template <class M> struct Unless { M mask; };
template <class M> KGEN_INLINE bool any(const Unless<M>& lanes) { return !all(lanes.mask); }
template <class M> KGEN_INLINE M mask_of(const Unless<M>& lanes) { return !lanes.mask; }

// Queues of chosen lanes. Without instructions for it, a vector takes up the same room however few they are.
template <class M> KGEN_INLINE size_t packed(const M& mask) { return any(mask) * sizeof mask / sizeof mask.v[0]; }
template <class T, class M, class V> KGEN_INLINE void pack(T* queue, const M&, const V& a) { store(queue, a); }
template <class T, class M, class V> KGEN_INLINE void unpack(V& a, const M& mask, const T* queue) {
  V waiting;
  load(waiting, queue), a = select(mask, waiting, a);
}
template <class M> KGEN_INLINE size_t packed(const Pair<M>& mask) { return packed(mask.low) + packed(mask.high); }
template <class T, class M, class V> KGEN_INLINE void pack(T* queue, const Pair<M>& mask, const Pair<V>& a) {
  pack(queue, mask.low, a.low), pack(queue + packed(mask.low), mask.high, a.high);
}
template <class T, class M, class V> KGEN_INLINE void unpack(Pair<V>& a, const Pair<M>& mask, const T* queue) {
  unpack(a.low, mask.low, queue), unpack(a.high, mask.high, queue + packed(mask.low));
}

// Asks early for the inputs of a later pass. The address may lie past the array, since nothing reads it.
template <class V, class T> KGEN_INLINE void fetch_ahead([[maybe_unused]] const T* p) {
#if KGEN_GNU
  KGEN_UNROLL for (size_t line = 0; line < V::lanes * sizeof(T); line += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(p) + 1024 + line));
  }
#endif
}

// Clang spills vectors unaligned unless a local makes it align the stack. One across two pages is very slow.
KGEN_INLINE void align_stack() {
#if KGEN_GNU && defined(__clang__)
  alignas(sizeof(F32)) char local = 0;
  __asm__ volatile("" : : "r"(&local));
#endif
}

// The lanes of a group, added up in doubles.
KGEN_INLINE F64 fold(F64 a) { return a; }
template <class V> KGEN_INLINE F64 fold(const Pair<V>& a) { return fold(a.low + a.high); }
KGEN_INLINE double total(F64 a) {
  double sum = 0;
  for (size_t i = 0; i < F64::lanes; ++i) sum += a.v[i];
  return sum;
}

// Memory. Any alignment will do, and the narrow formats are rounded once.
template <class V> KGEN_INLINE void load_bfloats(V& a, const void* p) { a = shift_left<16>(load_shorts(p)); }
template <class V> KGEN_INLINE void store_bfloats(void* p, V a) {
  const V to_even = int_add(bit_and(shift_right<16>(a), V::bits(1)), V::bits(0x7fff));
  store_shorts(p, shift_right<16>(select(is_nan(a), V::bits(0x7fc00000), int_add(a, to_even))));
}
KGEN_INLINE void load(F32& a, const BFloat* p) { load_bfloats(a, p); }
KGEN_INLINE void store(BFloat* p, F32 a) { store_bfloats(p, a); }
template <class V, class S> KGEN_INLINE void load(Pair<V>& a, const S* p) { load(a.low, p), load(a.high, p + V::lanes); }
template <class V, class S> KGEN_INLINE void store(S* p, const Pair<V>& a) { store(p, a.low), store(p + V::lanes, a.high); }
template <class V, class S> KGEN_INLINE void stream(S* p, const Pair<V>& a) { stream(p, a.low), stream(p + V::lanes, a.high); }
template <class S> KGEN_INLINE void load(Pair<F64>& a, const S* p) {
  if constexpr (sizeof(S) == 8) {
    load(a.low, p), load(a.high, p + F64::lanes);
  } else {
    F32 floats;
    load(floats, p), a = widen(floats);
  }
}
template <class S> KGEN_INLINE void store(S* p, const Pair<F64>& a) {
  if constexpr (sizeof(S) == 8) {
    store(p, a.low), store(p + F64::lanes, a.high);
  } else if constexpr (sizeof(S) == 4) {
    store(p, narrow(a));
  } else {  // keep 13 bits, the last of them sticky, so that going through float loses nothing
    const auto dropped = Pair<F64>::bits((1ull << 40) - 1), kept = Pair<F64>::bits(~0ull << 40);
    store(p, narrow(bit_and(bit_or(a, int_add(bit_and(a, dropped), dropped)), kept)));
  }
}

// The first `count` lanes. The others load as zero.
template <class V, class S> KGEN_INLINE void load(V& a, const S* p, size_t count) {
  if constexpr (sizeof(V) > sizeof(F32) && sizeof(S) * V::lanes == sizeof(V)) {
    const size_t low = count < V::lanes / 2 ? count : V::lanes / 2;
    load(a.low, p, low), load(a.high, p + low, count - low);
  } else if (count >= V::lanes) {
    load(a, p);
  } else {
    S padded[V::lanes] = {};
    if (count) memcpy(padded, p, count * sizeof(S));
    load(a, padded);
  }
}
template <class V, class S> KGEN_INLINE void store(S* p, const V& a, size_t count) {
  if constexpr (sizeof(V) > sizeof(F32) && sizeof(S) * V::lanes == sizeof(V)) {
    const size_t low = count < V::lanes / 2 ? count : V::lanes / 2;
    store(p, a.low, low), store(p + low, a.high, count - low);
  } else if (count >= V::lanes) {
    store(p, a);
  } else if (count) {
    S padded[V::lanes];
    store(padded, a), memcpy(p, padded, count * sizeof(S));
  }
}
template <class V> KGEN_INLINE V leading(V a, size_t count) {
  decltype(first(a)) lanes[V::lanes];
  store(lanes, a), load(a, lanes, count);
  return a;
}
