// Layers without state. Like the recurrent ones, each has `read`, which takes its weights from a flat array and
// returns what follows them, and `run`, which turns n samples into n. Samples lie back to back, and a layer may
// read and write up to a vector beyond the last.

// The function that a product has when none follows it.
struct Unchanged {
  [[maybe_unused]] static constexpr size_t parts = 1;
  template <size_t, size_t> KGEN_INLINE void on_rows(size_t, F32*) const {}
  template <size_t> KGEN_INLINE void in_place(F32*) const {}
  void run(const float*, float*, size_t) const {}
};

// Many outputs: lanes hold outputs, and several samples share each load of a weight.
template <size_t In, size_t Out> struct WideDense {
  static constexpr bool paired = lanes >= 8 && vectors_for(Out) == 1 && In % 2 == 0 && In >= 8;
  using Inputs = typename Either<paired, Paired<In>, Stored<In>>::Type;
  static constexpr size_t together = paired ? registers / 4 : 4;
  alignas(64) float bias[padded(Out)];
  Matrix<vectors_for(Out), In, registers / 2 / together> weight;

  const float* read(const float* flat) {
    for (size_t row = 0; row < Out; ++row) weight.template set_row<Inputs>(row, flat + row * In);
    memcpy(bias, flat + Out * In, Out * sizeof(float));
    return flat + Out * In + Out;
  }

  // A function that follows takes the sums from their registers, unless it would then work on half-empty vectors.
  template <class Then = Unchanged> KGEN_TARGET void run(const float* x, float* y, size_t n, const Then& then = {}) const {
    if constexpr (Out % lanes == 0) multiply(x, y, n, then);
    else multiply(x, y, n, Unchanged()), then.run(y, y, n);
  }

  // No __restrict: with it, compilers copy the weights to the stack, and then load each one for every product.
  template <class Then> KGEN_INLINE void multiply(const float* x, float* y, size_t n, const Then& then) const {
    // Backwards, because the last panel spills into the next sample.
    weight.each_panel(true, [&](const auto& panel, size_t v) KGEN_BODY {
      size_t t = 0;
      for (; t + together <= n; t += together) tile<together>(panel, v * lanes, x + t * In, y + t * Out, then);
      for (; t < n; ++t) tile<1>(panel, v * lanes, x + t * In, y + t * Out, then);
    });
  }

  template <size_t Samples, size_t Width, class Then>
  KGEN_INLINE void tile(const Panel<Width, In>& panel, size_t row, const float* x, float* y, const Then& then) const {
    F32 sums[Samples * Width];
    KGEN_UNROLL for (size_t i = 0; i < Samples * Width; ++i) load(sums[i], bias + row + i % Width * lanes);
    panel.template multiply<Samples, 0, Width, 1>(sums, Inputs{x});
    then.template in_place<Samples * Width>(sums);
    KGEN_UNROLL for (size_t i = 0; i < Samples * Width; ++i)
      store(y + i / Width * Out + row + i % Width * lanes, sums[i]);
  }
};

// Few outputs, as in a model's last layer: lanes hold inputs.
template <size_t In, size_t Out> struct NarrowDense {
  alignas(64) float weights[Out][padded(In)], bias[Out];

  const float* read(const float* flat) {
    for (size_t i = 0; i < Out * In; ++i) weights[i / In][i % In] = unless_subnormal(flat[i]);
    memcpy(bias, flat + Out * In, sizeof bias);
    return flat + Out * In + Out;
  }

  template <class Then = Unchanged> KGEN_TARGET void run(const float* x, float* y, size_t n, const Then& then = {}) const {
    multiply(x, y, n), then.run(y, y, n);
  }

  KGEN_INLINE void multiply(const float* __restrict x, float* __restrict y, size_t n) const {
    for (size_t t = 0; t < n; ++t, x += In, y += Out) {
      for (size_t row = 0; row < Out; ++row) {
        F32 sum = 0.0f;
        each_part<In>([&](size_t v, auto used) KGEN_BODY {
          sum = fma(vector_at(weights[row] + v * lanes), leading<used.value>(vector_at(x + v * lanes)), sum);
        });
        y[row] = first(total(sum) + bias[row]);
      }
    }
  }
};

template <size_t In, size_t Out, bool Narrow = (Out * (vectors_for(In) + 4) < In * vectors_for(Out))>
struct Dense : WideDense<In, Out> {};
template <size_t In, size_t Out> struct Dense<In, Out, true> : NarrowDense<In, Out> {};

template <size_t Size> struct Add {
  const float* read(const float* flat) { return flat; }

  KGEN_TARGET void run(const float* a, const float* b, float* y, size_t n) const {
    for (size_t i = 0; i < n * Size; i += lanes) store(y + i, vector_at(a + i) + vector_at(b + i));
  }
};

// A function of `Parts` equal parts of the input, and then of parameters that have a value for each channel.
template <size_t Size, size_t Parts, size_t Parameters, class Function> struct Elementwise {
  [[maybe_unused]] static constexpr size_t parts = Parts;
  Several<float[padded(Size)], Parameters> parameters;

  const float* read(const float* flat) {
    if constexpr (Parameters > 0)
      for (size_t i = 0; i < Parameters; ++i) memcpy(parameters[i], flat + i * Size, Size * sizeof(float));
    return flat + Parameters * Size;
  }

  KGEN_TARGET void run(const float* x, float* y, size_t n) const {
    if constexpr (Parts == 1 && Parameters == 0) {  // all channels are alike, so samples can share a vector, and y may be x
      for (size_t i = 0; i < n * Size; i += lanes) store(y + i, call<false>(0, nullptr, vector_at(x + i)));
    } else {
      for (size_t t = 0; t < n; ++t, x += Parts * Size, y += Size) {
        for (size_t c = 0; c < Size; c += lanes) {
          F32 operands[Parts];
          KGEN_UNROLL for (size_t part = 0; part < Parts; ++part) load(operands[part], x + part * Size + c);
          store(y + c, call<false>(c, operands));
        }
      }
    }
  }

  // Without parts or parameters. Several vectors go side by side, which hides the function's latency.
  template <size_t N> KGEN_INLINE void in_place(F32* x) const {
    if constexpr (N > 0) {
      constexpr size_t count = N >= 4 ? 4 : N >= 2 ? 2 : 1;
      auto all = bundled<count>(x);
      Function()(all, all);
      unbundle(all, x), in_place<N - count>(x + count);
    }
  }

  // In place, on `Width` vectors of samples from each of `Count` channels. Further parts follow the first.
  template <size_t Count, size_t Width> KGEN_INLINE void on_rows([[maybe_unused]] size_t first, F32* x) const {
    if constexpr (Parts == 1 && Parameters == 0) {
      in_place<Count * Width>(x);
    } else {
      KGEN_EACH for (size_t i = 0; i < Count * Width; ++i) {
        F32 operands[Parts];
        KGEN_EACH for (size_t part = 0; part < Parts; ++part) operands[part] = x[part * Count * Width + i];
        x[i] = call<true>(first + i / Width, operands);
      }
    }
  }

  template <bool Planar, class... Operands>
  KGEN_INLINE F32 call([[maybe_unused]] size_t c, [[maybe_unused]] const F32* x, Operands... operands) const {
    constexpr size_t next = sizeof...(Operands);
    if constexpr (next < Parts) {
      return call<Planar>(c, x, operands..., x[next]);
    } else if constexpr (next < Parts + Parameters) {
      const float* parameter = parameters[next - Parts] + c;
      return call<Planar>(c, x, operands..., Planar ? F32(*parameter) : vector_at(parameter));
    } else {
      F32 result;
      Function()(operands..., result);
      return result;
    }
  }
};

// Given a Log, it is the logarithm of the softmax.
template <size_t Size, class Exp, class... Log> struct Softmax {
  const float* read(const float* flat) { return flat; }

  KGEN_TARGET void run(const float* __restrict x, float* __restrict y, size_t n) const {
    for (size_t t = 0; t < n; ++t, x += Size, y += Size) {
      F32 top = x[0], sum = 0.0f, shifted[vectors_for(Size)], powers[vectors_for(Size)];
      each_part<Size>([&](size_t v, auto used) KGEN_BODY {
        shifted[v] = leading<used.value>(vector_at(x + v * lanes), x[0]);
        top = maximum(top, shifted[v]);
      });
      top = greatest(top);
      each_part<Size>([&](size_t v, auto used) KGEN_BODY {
        shifted[v] = shifted[v] - top;
        Exp()(shifted[v], powers[v]);
        sum = sum + leading<used.value>(powers[v]);
      });
      sum = total(sum);
      (Log()(sum, sum), ...);
      loop<vectors_for(Size)>([&](size_t v) KGEN_BODY {
        store(y + v * lanes, sizeof...(Log) ? shifted[v] - sum : powers[v] / sum);
      });
    }
  }
};
