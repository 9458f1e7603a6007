// Matrix products. Lanes hold rows, and each term is a vector of weights times a vector of inputs. There are three
// ways to make the latter, and each says where that puts the weight of a row and a column.

struct Place { size_t term, row; };

// Inputs in memory, each spread over a vector. `Stride` floats lie between one sample and the next.
template <size_t Stride> struct Stored {
  static constexpr bool crossed = false;
  const float* x;
  static constexpr Place place(size_t row, size_t column, size_t) { return {column, row}; }
  template <size_t Term, size_t> KGEN_INLINE F32 term(size_t vector, size_t sample) const {
    return x[sample * Stride + vector * lanes + Term];
  }
};

// An even number of them, two at a time, for half the loads. Both terms of a pair have its first input in the even
// lanes and its second in the odd ones. So the odd terms are `crossed`: each lane adds up its neighbour's row.
template <size_t Stride> struct Paired {
  static constexpr bool crossed = true;
  const float* x;
  static constexpr Place place(size_t row, size_t column, size_t) { return {column ^ row % 2, row / 2 * 2 + column % 2}; }
  template <size_t Term, size_t> KGEN_INLINE F32 term(size_t vector, size_t sample) const {
    return pair_at(x + sample * Stride + vector * lanes + Term / 2 * 2);
  }
};

// Inputs in registers, which saves the time of a store and a load. A whole vector of them is multiplied along the
// diagonals: in term k, lane i has input i ^ k, so the first terms need no slow shuffle. The inputs of a vector that
// is not whole are spread, and four of them share the slow shuffle.
struct Held {
  [[maybe_unused]] static constexpr bool crossed = false;
  const F32* x;
  static constexpr Place place(size_t row, size_t column, size_t columns) {
    return {column < columns / lanes * lanes ? column ^ row % lanes : column, row};
  }
  template <size_t Term, size_t Used> KGEN_INLINE F32 term(size_t vector, size_t) const {
    if constexpr (Used == lanes) return swapped<Term % 4>(swapped<Term / 4 * 4>(x[vector]));
    else return shuffle<lanes - 4, Term % 4>(shuffle<3, Term / 4 * 4>(x[vector]));
  }
};

// `Vectors * lanes` rows of a matrix. Those that are never set stay 0.
template <size_t Vectors, size_t Columns> struct Panel {
  static constexpr size_t vectors = Vectors;
  float weights[Columns][Vectors * lanes];

  template <class Inputs> void set_row(size_t row, const float* values, float scale) {
    for (size_t k = 0; k < Columns; ++k) {
      const Place place = Inputs::place(row, k, Columns);
      weights[place.term][place.row] = unless_subnormal(scale * values[k]);
    }
  }

  // Adds vectors First to First + Count of the product to `sums`, which has `Vectors` for each sample. Few sums run
  // as several chains each, to hide the latency of the additions. `Samples` leaves their order, and so the bits, alone.
  template <size_t Samples = 1, size_t First = 0, size_t Count = Vectors, size_t Chains = 8, class Inputs>
  KGEN_INLINE void multiply(F32* sums, Inputs inputs) const {
    constexpr size_t ways = Inputs::crossed ? 2 : least(least(4, (Chains + Count - 1) / Count), (Columns + 1) / 2);
    constexpr size_t tile = Samples * Count;
    F32 chains[ways][tile];
    unrolled<tile>([&](auto i) KGEN_BODY {
      chains[0][i] = sums[i / Count * Vectors + First + i % Count];
      unrolled<ways - 1>([&](auto way) KGEN_BODY { chains[1 + way][i] = 0.0f; });
    });
    each_part<Columns>([&](size_t vector, auto used) KGEN_BODY {
      unrolled<used.value>([&](auto lane) KGEN_BODY {
        const float* column = weights[vector * lanes + lane] + First * lanes;
        KGEN_UNROLL for (size_t sample = 0; sample < Samples; ++sample) {
          const F32 x = inputs.template term<lane.value, decltype(used)::value>(vector, sample);
          F32* chain = chains[lane % ways] + sample * Count;
          KGEN_UNROLL for (size_t v = 0; v < Count; ++v) chain[v] = fma(vector_at(column + v * lanes), x, chain[v]);
        }
      });
    });
    unrolled<tile>([&](auto i) KGEN_BODY {
      F32 sum = chains[0][i];
      if constexpr (ways > 1) sum = sum + swapped<Inputs::crossed>(chains[1][i]);
      if constexpr (ways == 3) sum = sum + chains[2][i];
      if constexpr (ways == 4) sum = sum + (chains[2][i] + chains[3][i]);
      sums[i / Count * Vectors + First + i % Count] = sum;
    });
  }

  // Inlined into a loop over large panels, the product would have its addresses and inputs spilled to the stack.
  KGEN_OUTLINE void multiply_apart(F32* sums, const float* x) const { multiply(sums, Stored<Columns>{x}); }
};

// Any number of rows, in panels that are about equally wide.
template <size_t Vectors, size_t Columns, size_t Widest> struct Matrix {
  static constexpr size_t panels = (Vectors + Widest - 1) / Widest, width = (Vectors + panels - 1) / panels;
  static constexpr size_t whole = (Vectors - 1) / width;
  Several<Panel<width, Columns>, whole> others;
  alignas(64) Panel<Vectors - whole * width, Columns> last;

  template <class Inputs> void set_row(size_t row, const float* values, float scale = 1) {
    const size_t panel = row / (width * lanes), within = row % (width * lanes);
    if (panel == whole) last.template set_row<Inputs>(within, values, scale);
    else if constexpr (whole > 0) others[panel].template set_row<Inputs>(within, values, scale);
  }

  // Calls body(panel, its first vector).
  template <class Body> KGEN_INLINE void each_panel(bool backwards, const Body& body) const {
    if (backwards) body(last, whole * width);
    if constexpr (whole > 0)
      loop<whole, 2>([&](size_t i) KGEN_BODY {
        const size_t panel = backwards ? whole - 1 - i : i;
        body(others[panel], panel * width);
      });
    if (!backwards) body(last, whole * width);
  }
};
