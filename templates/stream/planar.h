// The one loop over planar signals: it adds up terms, applies a function and stores the result. Lanes hold
// consecutive samples. Every sample's sum runs in the same order, so any split into blocks gives the same bits.

// The sums for `Count` channels from `first`, and for `Width` vectors of samples from `t`. They stay in registers.
// A function of several `Parts` has a row for each, and those lie `Size` channels apart.
template <size_t Size, size_t Parts, size_t Count, size_t Width> struct Tile {
  static constexpr size_t count = Count, rows = Parts * Count, width = Width, size = rows * Width;
  static constexpr size_t offset(size_t row) { return row / Count * Size + row % Count; }
  size_t first, t;
  F32 sums[size];
};

[[maybe_unused]] constexpr size_t tile_width = lanes < 8 ? 4 : 2, tile_sums = registers * 3 / 4;

// With few channels, 16 samples have too few sums to hide the latency of an addition. Each then runs as several chains.
[[maybe_unused]] constexpr size_t chains_for(size_t channels) {
  const size_t sums = channels * vectors_for(16);
  return sums >= 12 ? 1 : least(4, least((12 + sums - 1) / sums, tile_sums > sums ? tile_sums / sums : 1));
}

template <class Layer, class Source> struct Product {
  const Layer* layer;
  Source source;
};

template <size_t In, size_t Out, size_t Length = 1, size_t Groups = 1> struct Conv {
  static constexpr size_t columns = In / Groups;
  static constexpr size_t ways = Length * columns < 8 ? 1 : least(chains_for(Out), columns);
  static constexpr size_t run = columns <= 8 ? columns : 4 * ways;  // columns in one pass of the inner loop
  float weights[Length][columns][Out], bias[Out];
  uint32_t dilation;

  KGEN_OUTLINE const float* read(const float* flat) {
    for (size_t i = 0; i < Out * columns * Length; ++i)
      weights[i % Length][i / Length % columns][i / Length / columns] = unless_subnormal(*flat++);
    memcpy(bias, flat, sizeof bias);
    return flat + Out;
  }

  template <class Source> Product<Conv, Source> on(Source source) const { return {this, source}; }

  template <class T, class Source> KGEN_INLINE void multiply(T& tile, Source source) const {
    constexpr bool braided = lanes >= 16 && T::width == 1 && T::count % 2 == 0 && Groups == 1 && Length * columns >= 16;
    constexpr size_t passes = T::size * ways > tile_sums ? ways : 1;  // chains that do not fit take turns
    // With no register to spare, a load that the compiler moves up would push a sum out to the stack.
    constexpr bool crowded = ways > 1 && T::size * ways / passes + T::width + 2 >= registers;
    if constexpr (braided) braid(tile);
    F32 chains[ways][T::size];
    KGEN_EACH for (size_t i = 0; i < T::size; ++i) {
      KGEN_EACH for (size_t way = 0; way < ways; ++way) chains[way][i] = way ? 0.0f : tile.sums[i];
    }
    KGEN_EACH for (size_t pass = 0; pass < passes; ++pass) {
      for (size_t tap = 0; tap < Length; ++tap) {
        const float *x = source.back(Length - 1 - tap) + tile.t, *w = weights[tap][0] + tile.first;
        const auto add = [&](size_t count) KGEN_BODY {
          KGEN_EACH for (size_t c = 0; c < count; ++c, x += source.stride, w += Out) {
            if (c % passes != pass) continue;
            if constexpr (braided) add_braided<T>(chains[c % ways], w, x);
            else add_column<T>(chains[c % ways], w, x, tile.first, source.stride);
            if constexpr (crowded) keep_order();
          }
        };
        for (size_t done = 0; done + run <= columns; done += run) add(run);
        if constexpr (columns % run > 0) add(columns % run);
      }
    }
    KGEN_EACH for (size_t i = 0; i < T::size; ++i) {
      KGEN_EACH for (size_t way = 0; way < ways; ++way) tile.sums[i] = way ? tile.sums[i] + chains[way][i] : chains[0][i];
    }
    if constexpr (braided) braid(tile);
  }

  // With one vector of samples, every product would load a weight, and loads would set the pace. So two rows swap
  // halves: one vector gets the even samples of both, and the other the odd. Then a load brings the weights of both.
  // Braiding twice undoes it.
  template <class T> KGEN_INLINE static void braid(T& tile) {
    KGEN_EACH for (size_t row = 0; row < T::rows; row += 2) {
      const F32 a = tile.sums[row], b = tile.sums[row + 1];
      tile.sums[row] = alternate(a, swapped<1>(b)), tile.sums[row + 1] = alternate(swapped<1>(a), b);
    }
  }

  template <class T> KGEN_INLINE static void add_braided(F32* sums, const float* w, const float* x) {
    const F32 inputs = vector_at(x), even = shuffle<lanes - 2, 0>(inputs), odd = shuffle<lanes - 2, 1>(inputs);
    KGEN_EACH for (size_t row = 0; row < T::rows; row += 2) {
      const F32 both = pair_at(w + T::offset(row));
      sums[row] = fma(both, even, sums[row]), sums[row + 1] = fma(both, odd, sums[row + 1]);
    }
  }

  template <class T> KGEN_INLINE static void add_column(F32* sums, const float* w, const float* x, size_t first, size_t stride) {
    KGEN_EACH for (size_t i = 0; i < T::size; ++i) {
      const size_t row = T::offset(i / T::width), group = Groups > 1 ? (first + row) / (Out / Groups) : 0;
      sums[i] = fma(w[row], vector_at(x + group * columns * stride + i % T::width * lanes), sums[i]);
    }
  }
};

// A term is a product, or a signal as it is. It has a start, which is at hand, and perhaps a rest.
template <class Layer, class Source> KGEN_INLINE F32 start(const Product<Layer, Source>& term, size_t channel, size_t) {
  return term.layer->bias[channel];
}
template <class T, class Layer, class Source> KGEN_INLINE void add_rest(T& tile, const Product<Layer, Source>& term) {
  term.layer->multiply(tile, term.source);
}
template <class Layer, class Source> KGEN_INLINE auto to_read(Product<Layer, Source> term) {
  return term.layer->on(to_read(term.source, term.layer->dilation));
}
template <class Rows> KGEN_INLINE F32 start(const Rows& term, size_t channel, size_t t) {
  return vector_at(term.back(0) + channel * term.stride + t);
}
template <class T, class Rows> KGEN_INLINE void add_rest(T&, const Rows&) {}

// A result goes to its own rows, and perhaps also into a running sum.
struct Tally { Scratch before, after; };
struct NoTally {};
template <class Rows> KGEN_INLINE void put(const Rows& to, size_t channel, size_t t, F32 a) {
  store(to.back(0) + channel * to.stride + t, a);
}
KGEN_INLINE void put(Tally to, size_t channel, size_t t, F32 a) { put(to.after, channel, t, start(to.before, channel, t) + a); }
KGEN_INLINE void put(NoTally, size_t, size_t, F32) {}

template <class Activation, class Gate> struct Gated {
  static constexpr size_t parts = 2;
  Activation activation;
  Gate gate;
  const float* read(const float* flat) { return gate.read(activation.read(flat)); }
  template <size_t Count, size_t Width> KGEN_INLINE void on_rows(size_t first, F32* x) const {
    F32* const gates = x + Count * Width;
    activation.template on_rows<Count, Width>(first, x), gate.template on_rows<Count, Width>(first, gates);
    KGEN_EACH for (size_t i = 0; i < Count * Width; ++i) x[i] = x[i] * gates[i];
  }
};

template <class T, class Function, class Rows, class Sum, class... Terms>
KGEN_INLINE void combine_tile(size_t first, size_t t, const Function& function, Rows result, Sum tally, Terms... terms) {
  constexpr size_t count = T::count;
  T tile;
  tile.first = first, tile.t = t;
  KGEN_EACH for (size_t i = 0; i < T::size; ++i)
    tile.sums[i] = (... + start(terms, first + T::offset(i / T::width), t + i % T::width * lanes));
  (add_rest(tile, terms), ...);
  function.template on_rows<count, T::width>(first, tile.sums);
  KGEN_EACH for (size_t i = 0; i < count * T::width; ++i) {
    const size_t channel = first + i / T::width, at = t + i % T::width * lanes;
    put(result, channel, at, tile.sums[i]), put(tally, channel, at, tile.sums[i]);
  }
}

// All channels, in tiles that fit the registers and differ by at most one channel.
template <size_t Size, size_t Width, class Function, class... Rest>
KGEN_INLINE void combine_channels(size_t t, const Function& function, Rest... rest) {
  constexpr size_t parts = Function::parts, fit = least(tile_sums / Width, 16) / parts;
  constexpr size_t tiles = fit ? (Size + fit - 1) / fit : Size, count = Size / tiles, larger = Size % tiles;
  size_t first = 0;
  if constexpr (larger > 0)
    for (; first < larger * (count + 1); first += count + 1)
      combine_tile<Tile<Size, parts, count + 1, Width>>(first, t, function, rest...);
  for (; first < Size; first += count) combine_tile<Tile<Size, parts, count, Width>>(first, t, function, rest...);
}

// It computes whole tiles, beyond n too. A width of 1 is for a single vector, and has no loop to prepare for.
template <size_t Size, size_t Width, class Function, class... Rest>
KGEN_INLINE void combine_samples(size_t n, const Function& function, Rest... rest) {
  size_t t = 0;
  do combine_channels<Size, Width>(t, function, rest...);
  while (Width > 1 && (t += Width * lanes) < n);
}

// Layers of the same sizes share this code, whatever their dilations.
template <size_t Size, size_t Width, class Function, class Signal, class Sum, class... Terms>
KGEN_OUTLINE void combine(size_t n, const Function& function, Signal result, Sum tally, Terms... terms) {
  combine_samples<Size, Width>(n, function, to_write(result), tally, to_read(terms)...);
  commit<Size>(result, n);
}
