// The arithmetic of a step, for a group of up to `lanes` units. It comes in two halves, each one activation deep,
// so that a layer can run the same half of all its groups side by side.

// Where a group has its gates. Those of a group that fills at most half a vector share vectors, so that 20 units
// need a quarter more multiplications than 16, and not twice as many.
template <size_t Units> struct Slots {
  static constexpr size_t shared = Units <= lanes / 4 ? 4 : Units <= lanes / 2 ? 2 : 1, width = lanes / shared;
  static constexpr size_t vectors(size_t slots) { return (slots + shared - 1) / shared; }
  template <size_t Slot> KGEN_INLINE static F32 take(const F32* vectors) {
    return swapped<Slot % shared * width>(vectors[Slot / shared]);
  }
};

// Between the halves: the operand of the last activation, and the gate that weighs its result.
struct Halfway { F32 inner, gate; };

// A gate's function, and how its result weighs a value.
template <class F> struct Gate {
  using Function = F;
  static constexpr float scale = 1;  // of the function's operand, which goes into the weights
  KGEN_INLINE static F32 opening(F32 result) { return result; }
  KGEN_INLINE static F32 times(F32 result, F32 a) { return result * a; }
  KGEN_INLINE static F32 times_plus(F32 result, F32 a, F32 b) { return fma(result, a, b); }
};

// The sigmoid as (1 + tanh(x / 2)) / 2. A sigmoid's own kernel takes a slower path to the digits of a gate that is
// nearly shut, where trained gates often are. They are lost in the sum that the gate feeds.
template <class Tanh> struct Logistic {
  using Function = Tanh;
  static constexpr float scale = 0.5f;
  KGEN_INLINE static F32 opening(F32 result) { return fma(result, 0.5f, 0.5f); }
  KGEN_INLINE static F32 times(F32 result, F32 a) { return fma(result, a * 0.5f, a * 0.5f); }
  KGEN_INLINE static F32 times_plus(F32 result, F32 a, F32 b) { return fma(result, a * 0.5f, fma(a, 0.5f, b)); }
};

template <class Gate, class Squash> struct Lstm {
  static constexpr size_t forget = 0, input = 1, candidate = 2, output = 3;  // slots, in the order of need
  static constexpr size_t gates = 4, slots[gates] = {input, forget, candidate, output};  // PyTorch's order
  static constexpr size_t merged = 4;   // the slots in which the input's sum and the state's are simply added
  static constexpr size_t carried = 2;  // the output and the cell values
  static constexpr float gate_scale = Gate::scale;

  template <size_t Units> KGEN_INLINE static Halfway open(const F32*, const F32* sums, F32& c) {
    using S = Slots<Units>;
    constexpr bool alike = Same<typename Gate::Function, Squash>::value;
    F32 results[S::vectors(gates)], fresh;
    unrolled<S::vectors(gates)>([&](auto v) KGEN_BODY {
      if constexpr (alike || S::shared > 1 || v.value != candidate) typename Gate::Function()(sums[v], results[v]);
    });
    if constexpr (alike) fresh = S::template take<candidate>(results);
    else Squash()(S::template take<candidate>(sums), fresh);
    const F32 kept = Gate::times(results[forget], leading<Units>(c));
    c = fma(Gate::opening(S::template take<input>(results)), fresh, kept);
    return {c, Gate::opening(S::template take<output>(results))};
  }

  template <size_t Units> KGEN_INLINE static F32 close(Halfway half, F32&) {
    F32 squashed;
    Squash()(half.inner, squashed);
    return half.gate * squashed;
  }
};

template <class Gate, class Squash> struct Gru {
  static constexpr size_t reset = 0, update = 1, candidate = 2;
  static constexpr size_t gates = 3, slots[gates] = {reset, update, candidate}, merged = 2, carried = 1;
  static constexpr float gate_scale = Gate::scale;

  template <size_t Units> KGEN_INLINE static Halfway open(const F32* given, const F32* sums, F32&) {
    using S = Slots<Units>;
    F32 results[S::vectors(merged)];
    unrolled<S::vectors(merged)>([&](auto v) KGEN_BODY { typename Gate::Function()(sums[v], results[v]); });
    const F32 recalled = S::template take<candidate>(sums), inner = S::template take<candidate>(given);
    return {Gate::times_plus(results[reset], recalled, inner), Gate::opening(S::template take<update>(results))};
  }

  template <size_t Units> KGEN_INLINE static F32 close(Halfway half, F32& h) {
    F32 fresh;
    Squash()(half.inner, fresh);
    return h = fma(1.0f - half.gate, fresh, half.gate * leading<Units>(h));
  }
};
