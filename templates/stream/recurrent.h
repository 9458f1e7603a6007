// Recurrent layers. A step is one long chain of dependent operations, so the state stays in registers, and what
// does not depend on it, such as the next input's product, is left for the processor to fit into the gaps.

// Where a group of up to `lanes` units has its gates. Those of a group that fills at most half a vector share
// vectors, so that 20 units cost about a quarter more than 16, and not twice as much.
template <size_t Units> struct Slots {
  static constexpr size_t shared = Units <= lanes / 4 ? 4 : Units <= lanes / 2 ? 2 : 1, width = lanes / shared;
  static constexpr size_t vectors(size_t gates) { return (gates + shared - 1) / shared; }
  template <size_t Slot> KGEN_INLINE static F32 take(const F32* gates) {
    return swapped<Slot % shared * width>(gates[Slot / shared]);
  }
};

// A recurrent layer's weights as PyTorch keeps them. A row is one gate of one unit.
template <size_t In, size_t Size, size_t Gates> struct Flat {
  static constexpr size_t rows = Gates * Size, size = rows * (In + Size + 2);
  const float* start;
  const float* from_input(size_t row) const { return start + row * In; }
  const float* from_state(size_t row) const { return start + rows * In + row * Size; }
  float input_bias(size_t row) const { return start[rows * (In + Size) + row]; }
  float state_bias(size_t row) const { return input_bias(rows + row); }
};

// While the spread state fits in registers, the gates are summed one by one, so that the first one's activation
// overlaps the others' products.
template <size_t Size, size_t Vectors>
KGEN_INLINE void add_state(const Panel<Vectors, Size>& panel, F32 (&sums)[1][Vectors], Held h) {
  if constexpr (Size <= registers / 2)
    unrolled<Vectors>([&](auto v) KGEN_BODY { panel.template multiply<4, v.value, 1>(sums, h); });
  else
    panel.template multiply<least(4, 9 / Vectors)>(sums, h);
}

template <size_t In, size_t Size, size_t Units, class Gate, class Squash> struct LstmGroup {
  using S = Slots<Units>;
  using Weights = Flat<In, Size, 4>;
  static constexpr size_t vectors = S::vectors(4), carried = 2;
  enum { candidate, input, forget, output };  // the slots, in the order in which a step needs them
  alignas(64) float bias[vectors * lanes];
  Panel<vectors, In> from_input;
  Panel<vectors, Size> from_state;

  void read(Weights flat, size_t first_unit) {
    constexpr size_t slots[] = {input, forget, candidate, output};
    for (size_t i = 0; i < 4 * Units; ++i) {
      const size_t row = i / Units * Size + first_unit + i % Units, place = slots[i / Units] * S::width + i % Units;
      from_input.set_row(place, flat.from_input(row));
      from_state.set_row(place, flat.from_state(row));
      bias[place] = flat.input_bias(row) + flat.state_bias(row);
    }
  }

  KGEN_INLINE F32 step(const float* x, Held h, F32& c) const {
    F32 sums[1][vectors], gates[vectors], fresh, squashed;
    KGEN_UNROLL for (size_t v = 0; v < vectors; ++v) load(sums[0][v], bias + v * lanes);
    from_input.template multiply<8 / vectors / 2>(sums, Stored<In>{x});
    add_state(from_state, sums, h);
    Squash()(sums[0][0], fresh);
    KGEN_UNROLL for (size_t v = input / S::shared; v < vectors; ++v) Gate()(sums[0][v], gates[v]);
    c = fma(S::template take<forget>(gates), leading<Units>(c), S::template take<input>(gates) * fresh);
    Squash()(c, squashed);
    return S::template take<output>(gates) * squashed;
  }
};

template <size_t In, size_t Size, size_t Units, class Gate, class Squash> struct GruGroup {
  using S = Slots<Units>;
  using Weights = Flat<In, Size, 3>;
  static constexpr size_t vectors = S::vectors(3), gated = S::vectors(2), carried = 1;
  enum { reset, update, candidate };  // the slots; the input's share of the candidate has a vector of its own
  alignas(64) float bias[vectors * lanes], candidate_bias[lanes];
  Panel<gated, In> from_input;
  Panel<1, In> candidate_from_input;
  Panel<vectors, Size> from_state;

  void read(Weights flat, size_t first_unit) {
    for (size_t i = 0; i < 3 * Units; ++i) {
      const size_t slot = i / Units, unit = i % Units;
      const size_t row = slot * Size + first_unit + unit, place = slot * S::width + unit;
      from_state.set_row(place, flat.from_state(row));
      bias[place] = flat.state_bias(row);
      if (slot == candidate) {
        candidate_from_input.set_row(unit, flat.from_input(row));
        candidate_bias[unit] = flat.input_bias(row);
      } else {
        from_input.set_row(place, flat.from_input(row));
        bias[place] += flat.input_bias(row);
      }
    }
  }

  KGEN_INLINE F32 step(const float* x, Held h, F32& own) const {
    F32 sums[1][vectors], given[1][1], gates[gated], fresh;
    KGEN_UNROLL for (size_t v = 0; v < vectors; ++v) load(sums[0][v], bias + v * lanes);
    load(given[0][0], candidate_bias);
    from_input.template multiply<2>(sums, Stored<In>{x});
    candidate_from_input.template multiply<2>(given, Stored<In>{x});
    add_state(from_state, sums, h);
    KGEN_UNROLL for (size_t v = 0; v < gated; ++v) Gate()(sums[0][v], gates[v]);
    Squash()(fma(gates[reset], S::template take<candidate>(sums[0]), given[0][0]), fresh);
    const F32 z = S::template take<update>(gates);
    return own = fma(1.0f - z, fresh, z * leading<Units>(own));
  }
};

// A host that runs faster than the model: each step starts from the state of `whole + fraction` samples ago.
struct Delay {
  static constexpr uint32_t longest = 16;
  uint32_t whole;
  float fraction;
};

template <template <size_t, size_t, size_t, class, class> class Group, size_t In, size_t Size, class Gate, class Squash>
struct Recurrent {
  static constexpr size_t vectors = vectors_for(Size), whole = Size / lanes, rest = Size % lanes;
  using Whole = Group<In, Size, lanes, Gate, Squash>;
  // The output, and after it an LSTM's cell values. The layout is the same on every target.
  static constexpr size_t own_at = (Whole::carried - 1) * padded(Size), kept = own_at + padded(Size);
  struct State {
    alignas(64) float now[kept], past[Delay::longest][kept];
    uint32_t turn;  // counts samples
  };
  Several<Whole, whole> groups;
  Several<Group<In, Size, rest ? rest : lanes, Gate, Squash>, (rest > 0)> last;

  const float* read(const float* flat) {
    if constexpr (whole > 0)
      for (size_t v = 0; v < whole; ++v) groups[v].read({flat}, v * lanes);
    if constexpr (rest > 0) last[0].read({flat}, whole * lanes);
    return flat + Whole::Weights::size;
  }

  // No __restrict: with it, compilers copy all the weights to the stack before the loop.
  KGEN_OUTLINE void steps(float* state, const float* x, float* y, size_t n, size_t turn) const {
    F32 h[vectors], own[vectors], next[vectors];
    loop<vectors>([&](size_t v) KGEN_BODY { load(h[v], state + v * lanes), load(own[v], state + own_at + v * lanes); });
    for (size_t t = 0; t < n; ++t, x += In, y += Size) {
      const auto step = [&](auto v) KGEN_BODY { next[v] = groups[v].step(x, Held{h}, own[v]); };
      if constexpr (sizeof groups > 40 << 10)  // too much for the nearest cache, so start with what is still in it
        for (size_t i = 0; i < whole; ++i) step((turn + t) % 2 ? whole - 1 - i : i);
      else
        loop<whole>(step);
      if constexpr (rest > 0) next[whole] = last[0].step(x, Held{h}, own[whole]);
      loop<vectors>([&](size_t v) KGEN_BODY { store(y + v * lanes, h[v] = next[v]); });
    }
    loop<vectors>([&](size_t v) KGEN_BODY { store(state + v * lanes, h[v]), store(state + own_at + v * lanes, own[v]); });
  }

  KGEN_INLINE void run(State& state, Delay delay, const float* x, float* y, size_t n) const {
    if (delay.whole == 1 && delay.fraction == 0) return steps(state.now, x, y, n, state.turn += uint32_t(n));
    for (size_t t = 0; t < n; ++t) {
      const uint32_t at = ++state.turn;
      const float *newer = state.past[(at - delay.whole) % Delay::longest], *older = state.past[(at - delay.whole - 1) % Delay::longest];
      for (size_t i = 0; i < kept; i += lanes)
        store(state.now + i, fma(delay.fraction, vector_at(older + i) - vector_at(newer + i), vector_at(newer + i)));
      steps(state.now, x + t * In, y + t * Size, 1, at);
      for (size_t i = 0; i < kept; i += lanes) store(state.past[at % Delay::longest] + i, vector_at(state.now + i));
    }
  }

  // As if the state had always been what it is now, so that a change of rate makes no click.
  static void forget_past(State& state) {
    for (auto& past : state.past) memcpy(past, state.now, sizeof past);
  }
};

template <size_t In, size_t Size, class Gate, class Squash> using Lstm = Recurrent<LstmGroup, In, Size, Gate, Squash>;
template <size_t In, size_t Size, class Gate, class Squash> using Gru = Recurrent<GruGroup, In, Size, Gate, Squash>;
