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

template <class Gate, class Squash> struct Lstm {
  static constexpr size_t candidate = 0, input = 1, forget = 2, output = 3;  // slots, in the order of need
  static constexpr size_t gates = 4, slots[gates] = {input, forget, candidate, output};  // PyTorch's order
  static constexpr size_t merged = 4;   // the slots in which the input's sum and the state's are simply added
  static constexpr size_t carried = 2;  // the output and the cell values

  template <size_t Units> KGEN_INLINE static Halfway open(const F32*, const F32* sums, F32& c) {
    using S = Slots<Units>;
    F32 opened[S::vectors(gates)], fresh;
    Squash()(sums[candidate], fresh);
    unrolled<S::vectors(gates)>([&](auto v) KGEN_BODY {
      if constexpr (v.value >= input / S::shared) Gate()(sums[v], opened[v]);
    });
    c = fma(S::template take<forget>(opened), leading<Units>(c), S::template take<input>(opened) * fresh);
    return {c, S::template take<output>(opened)};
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

  template <size_t Units> KGEN_INLINE static Halfway open(const F32* given, const F32* sums, F32&) {
    using S = Slots<Units>;
    F32 opened[S::vectors(merged)];
    unrolled<S::vectors(merged)>([&](auto v) KGEN_BODY { Gate()(sums[v], opened[v]); });
    const F32 inner = fma(opened[reset], S::template take<candidate>(sums), S::template take<candidate>(given));
    return {inner, S::template take<update>(opened)};
  }

  template <size_t Units> KGEN_INLINE static F32 close(Halfway half, F32& h) {
    F32 fresh;
    Squash()(half.inner, fresh);
    return h = fma(1.0f - half.gate, fresh, half.gate * leading<Units>(h));
  }
};
