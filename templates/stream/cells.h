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
  // A vector with `a` in the lanes of this slot, and `rest` in the others.
  template <size_t Slot> KGEN_INLINE static F32 put(F32 a, F32 rest) {
    return leading<Slot % shared * width>(rest, leading<(Slot % shared + 1) * width>(a, rest));
  }
};

// Between the halves: the operand of the last activation, and the gate that weighs its result.
struct Halfway { F32 inner, gate; };

// A cell calls its activations as `gain * f(scale * x) + offset`, and the scale, which is exact, goes into the weights.
template <class Function> struct Weighted {
  [[maybe_unused]] static constexpr float scale = 1;
  KGEN_INLINE static F32 of(F32 x, F32 gain, F32 offset) {
    F32 y;
    Function()(x, y);
    return fma(gain, y, offset);
  }
};

// The kernels of these two come from kgen/stream/layers/gates.py.
template <class Kernel> struct Tanh {
  [[maybe_unused]] static constexpr float scale = 1, saturated = 9.25f;
  KGEN_INLINE static F32 of(F32 x, F32 gain, F32 offset) {
    F32 y;
    Kernel()(size_up_to(x, F32(saturated)), bit_xor(gain, bit_and(x, F32::bits(1u << 31))), offset, y);
    return y;
  }
};

// The sigmoid as 1 / (1 + exp(-x)), which takes the fewest operations.
template <class Exp> struct Quotient {
  static constexpr float scale = -1;
  KGEN_INLINE static F32 of(F32 x, F32 gain, F32 offset) {
    F32 power;
    Exp()(x, power);
    return gain / (1.0f + power) + offset;
  }
};

// And as (1 + tanh(x / 2)) / 2, which has the shortest chain of them.
template <class Tanh> struct Logistic {
  static constexpr float scale = 0.5f;
  KGEN_INLINE static F32 of(F32 x, F32 gain, F32 offset) { return Tanh::of(x, gain * 0.5f, fma(gain, 0.5f, offset)); }
};

// Neither takes a slower path to the digits of a gate that is nearly shut, as a sigmoid's own kernel does. Trained
// gates often are, and the digits are lost in the sum that the gate feeds. Only a small cell waits on its chain.
template <size_t Gates, size_t Units, class Tanh, class Exp>
using Sigmoid = typename Either<(Gates * vectors_for(Units) < registers * 3 / 8), Logistic<Tanh>, Quotient<Exp>>::Type;

// A gate that keeps a value is often nearly open, and then its error adds up over many samples. A quotient is
// coarsest there. So it is given the opposite operand, and computes the share that is lost.
template <class Gate> struct Keeping {
  static constexpr bool opposed = Gate::scale < 0;
  static constexpr float scale = opposed ? -Gate::scale : Gate::scale;
  KGEN_INLINE static F32 kept(F32 share, F32 whole) { return opposed ? whole - share : share; }
  KGEN_INLINE static F32 lost(F32 share, F32 whole) { return opposed ? share : whole - share; }
};

// The offset that adds nothing, and that a compiler may therefore leave out.
[[maybe_unused]] constexpr float nothing = -0.0f;

template <class Gate, class Squash> struct Lstm {
  static constexpr size_t forget = 0, input = 1, candidate = 2, output = 3;  // slots, in the order of need
  static constexpr size_t gates = 4, slots[gates] = {input, forget, candidate, output};  // PyTorch's order
  static constexpr size_t merged = 4;   // the slots in which the input's sum and the state's are simply added
  static constexpr size_t carried = 2;  // the output and the cell values
  using Forget = Keeping<Gate>;
  static constexpr float scales[gates] = {Forget::scale, Gate::scale, 1, Gate::scale};  // of each slot

  template <size_t Units> KGEN_INLINE static Halfway open(const F32*, const F32* sums, F32& c) {
    using S = Slots<Units>;
    const F32 before = leading<Units>(c);
    if constexpr (S::shared == 1) {
      const F32 kept = Forget::kept(Gate::of(sums[forget], before, nothing), before);
      c = Squash::of(sums[candidate], Gate::of(sums[input], 1.0f, nothing), kept);
      return {c, Gate::of(sums[output], 1.0f, nothing)};
    } else {
      F32 results[S::vectors(gates)], fresh;
      constexpr bool alike = Same<Gate, Logistic<Squash>>::value;
      unrolled<S::vectors(gates)>([&](auto v) KGEN_BODY {
        if constexpr (alike && v.value == candidate / S::shared) {  // one tanh serves the whole vector
          const F32 offset = S::template put<candidate>(0.0f, 0.5f);
          results[v] = Squash::of(sums[v], 1.0f - offset, offset);
        } else {
          results[v] = Gate::of(sums[v], 1.0f, nothing);
        }
      });
      if constexpr (alike) fresh = S::template take<candidate>(results);
      else fresh = Squash::of(S::template take<candidate>(sums), 1.0f, nothing);
      c = fma(S::template take<input>(results), fresh, Forget::kept(results[forget] * before, before));
      return {c, S::template take<output>(results)};
    }
  }

  template <size_t Units> KGEN_INLINE static F32 close(Halfway half, F32&) { return Squash::of(half.inner, half.gate, nothing); }
};

template <class Gate, class Squash> struct Gru {
  static constexpr size_t reset = 0, update = 1, candidate = 2;
  static constexpr size_t gates = 3, slots[gates] = {reset, update, candidate}, merged = 2, carried = 1;
  using Update = Keeping<Gate>;
  static constexpr float scales[gates] = {Gate::scale, Update::scale, 1};

  template <size_t Units> KGEN_INLINE static Halfway open(const F32* given, const F32* sums, F32&) {
    using S = Slots<Units>;
    const F32 gain = S::template put<reset>(S::template take<candidate>(sums), 1.0f);
    const F32 inner = Gate::of(sums[reset], gain, S::template put<reset>(S::template take<candidate>(given), 0.0f));
    if constexpr (S::shared > 1) return {inner, S::template take<update>(&inner)};
    else return {inner, Gate::of(sums[update], 1.0f, nothing)};
  }

  template <size_t Units> KGEN_INLINE static F32 close(Halfway half, F32& h) {
    const F32 before = leading<Units>(h);
    return h = Squash::of(half.inner, Update::lost(half.gate, 1.0f), Update::kept(half.gate * before, before));
  }
};
