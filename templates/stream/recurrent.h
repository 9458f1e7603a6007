// A recurrent layer. A step is one long chain of dependent operations, so the state stays in registers, and what
// does not depend on it, such as the next input's product, is left for the processor to fit into the gaps.

// With `Primed`, its initial state follows its weights. Otherwise that is zeros.
template <size_t In, size_t Size, class Cell, bool Primed = false> struct Recurrent {
  static constexpr size_t groups = vectors_for(Size), last_units = Size - (groups - 1) * lanes;
  static constexpr size_t vectors = (groups - 1) * Cell::gates + Slots<last_units>::vectors(Cell::gates);
  // Too much for the nearest cache. Then every other step goes backwards, and starts with what is still in it.
  static constexpr bool large = vectors * Size * sizeof(F32) > 40 << 10;
  static constexpr size_t widest = large ? 4 : registers == 32 ? 12 : 10;  // vectors of sums at a time
  // The output, and after it an LSTM's cell values.
  static constexpr size_t own_at = (Cell::carried - 1) * padded(Size), kept = own_at + padded(Size);
  struct {
    alignas(64) float now[kept], past[Delay::longest][kept];
    uint32_t turn;  // counts samples
  } state;
  alignas(64) float initial[kept];
  alignas(64) float input_bias[vectors * lanes], state_bias[vectors * lanes];
  Matrix<vectors, In, widest> from_input;
  Matrix<vectors, Size, widest> from_state;

  const float* read(const float* flat) {
    constexpr size_t rows = Cell::gates * Size;
    const float* biases = flat + rows * (In + Size);
    for (size_t row = 0; row < rows; ++row) {
      const size_t slot = Cell::slots[row / Size], group = row % Size / lanes;
      const size_t width = group == groups - 1 ? Slots<last_units>::width : lanes;
      const size_t place = group * Cell::gates * lanes + slot * width + row % Size % lanes;
      const float scale = Cell::scales[slot];
      from_input.template set_row<Stored<In>>(place, flat + row * In, scale);
      from_state.template set_row<typename Either<large, Stored<Size>, Held>::Type>(place, flat + rows * In + row * Size, scale);
      input_bias[place] = scale * (slot < Cell::merged ? biases[row] + biases[rows + row] : biases[row]);
      state_bias[place] = biases[rows + row];
    }
    return Primed ? unpack(initial, biases + 2 * rows) : biases + 2 * rows;
  }

  // For a faster host, each step starts from the state of one of the model's samples ago.
  KGEN_INLINE void run(Delay delay, const float* x, float* y, size_t n) {
    if (delay.whole == 1 && delay.fraction == 0) return steps(x, y, n);
    for (size_t t = 0; t < n; ++t) {
      float* const next = state.past[state.turn % Delay::longest];
      const float* newer = state.past[(state.turn - delay.whole) % Delay::longest];
      const float* older = state.past[(state.turn - delay.whole - 1) % Delay::longest];
      for (size_t i = 0; i < kept; i += lanes)
        store(state.now + i, fma(delay.fraction, vector_at(older + i) - vector_at(newer + i), vector_at(newer + i)));
      steps(x + t * In, y + t * Size, 1);
      for (size_t i = 0; i < kept; i += lanes) store(next + i, vector_at(state.now + i));
    }
  }

  void reset(Delay delay) { memcpy(state.now, initial, sizeof initial), forget_past(delay); }

  void forget_past(Delay) {
    for (auto& past : state.past) memcpy(past, state.now, sizeof past);
  }

  float* save(float* flat) const {
    flat = pack(state.now, flat);
    for (size_t i = 0; i < Delay::longest; ++i) flat = pack(state.past[(state.turn + i) % Delay::longest], flat);
    return flat;
  }

  const float* restore(const float* flat) {
    flat = unpack(state.now, flat), state.turn = 0;
    for (auto& past : state.past) flat = unpack(past, flat);
    return flat;
  }

  // Between the padded values and a flat array. Both return what follows in the latter.
  static float* pack(const float* values, float* flat) {
    for (size_t at = 0; at < kept; at += padded(Size), flat += Size) memcpy(flat, values + at, Size * sizeof(float));
    return flat;
  }
  static const float* unpack(float* values, const float* flat) {
    for (size_t at = 0; at < kept; at += padded(Size), flat += Size) memcpy(values + at, flat, Size * sizeof(float));
    return flat;
  }

  // No __restrict: with it, compilers copy all the weights to the stack before the loop.
  KGEN_OUTLINE void steps(const float* x, float* y, size_t n) {
    F32 h[groups], own[groups];
    loop<groups>([&](size_t g) KGEN_BODY {
      load(h[g], state.now + g * lanes), load(own[g], state.now + own_at + g * lanes);
    });
    for (size_t t = 0; t < n; ++t) {
      step(x + t * In, h, own, large && (state.turn + t) % 2);
      loop<groups>([&](size_t g) KGEN_BODY { store(y + t * Size + g * lanes, h[g]); });
    }
    loop<groups>([&](size_t g) KGEN_BODY {
      store(state.now + g * lanes, h[g]), store(state.now + own_at + g * lanes, own[g]);
    });
    state.turn += uint32_t(n);
  }

  KGEN_INLINE void step(const float* x, F32* h, F32* own, bool backwards) const {
    F32 given[vectors], sums[vectors];
    Halfway halfway[groups];
    from_input.each_panel(false, [&](const auto& panel, size_t v) KGEN_BODY {
      KGEN_UNROLL for (size_t i = v; i < v + panel.vectors; ++i) load(given[i], input_bias + i * lanes);
      panel.multiply(given + v, Stored<In>{x});
    });
    each_part<Size>([&](size_t g, auto units) KGEN_BODY {
      using S = Slots<units.value>;
      unrolled<S::vectors(Cell::gates)>([&](auto v) KGEN_BODY {
        constexpr size_t merged_lanes = Cell::merged * S::width - least(Cell::merged * S::width, v.value * lanes);
        const size_t i = g * Cell::gates + v;
        sums[i] = leading<merged_lanes>(given[i], vector_at(state_bias + i * lanes));
      });
    });
    add_state(sums, h, backwards);
    each_part<Size>([&](size_t g, auto units) KGEN_BODY {
      halfway[g] = Cell::template open<units.value>(given + g * Cell::gates, sums + g * Cell::gates, own[g]);
    });
    each_part<Size>([&](size_t g, auto units) KGEN_BODY {
      h[g] = Cell::template close<units.value>(halfway[g], own[g]);
    });
  }

  KGEN_INLINE void add_state(F32* sums, const F32* h, bool backwards) const {
    if constexpr (groups == 1) {  // gate by gate, so that the first one's activation overlaps the others' products
      unrolled<vectors>([&](auto v) KGEN_BODY { from_state.last.template multiply<1, v.value, 1>(sums, Held{h}); });
    } else if constexpr (large) {
      alignas(64) float stored[groups * lanes];
      for (size_t g = 0; g < groups; ++g) store(stored + g * lanes, h[g]);
      from_state.each_panel(backwards, [&](const auto& panel, size_t v) KGEN_BODY {
        panel.multiply_apart(sums + v, stored);
      });
    } else {
      from_state.each_panel(false, [&](const auto& panel, size_t v) KGEN_BODY { panel.multiply(sums + v, Held{h}); });
    }
  }
};
