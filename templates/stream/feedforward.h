// Layers without state. Like the recurrent ones, each has `read`, which takes its weights from a flat array and
// returns what follows them, and `run`, which turns n samples into n. Samples lie back to back, and a layer may
// read and write up to a vector beyond the last.

// Many outputs: lanes hold outputs, and several samples share each load of a weight.
template <size_t In, size_t Out> struct WideDense {
  static constexpr size_t together = 4;
  alignas(64) float bias[padded(Out)];
  Matrix<vectors_for(Out), In, registers / 2 / together> weight;

  const float* read(const float* flat) {
    for (size_t row = 0; row < Out; ++row) weight.set_row(row, flat + row * In);
    memcpy(bias, flat + Out * In, Out * sizeof(float));
    return flat + Out * In + Out;
  }

  KGEN_TARGET void run(const float* __restrict x, float* __restrict y, size_t n) const {
    // Backwards, because the last panel spills into the next sample.
    weight.each_panel(true, [&](const auto& panel, size_t v) KGEN_BODY {
      size_t t = 0;
      for (; t + together <= n; t += together) tile<together>(panel, v * lanes, x + t * In, y + t * Out);
      for (; t < n; ++t) tile<1>(panel, v * lanes, x + t * In, y + t * Out);
    });
  }

  template <size_t Samples, size_t Width>
  KGEN_INLINE void tile(const Panel<Width, In>& panel, size_t row, const float* x, float* y) const {
    F32 sums[Samples * Width];
    KGEN_UNROLL for (size_t i = 0; i < Samples * Width; ++i) load(sums[i], bias + row + i % Width * lanes);
    panel.template multiply<Samples, 0, Width, 2>(sums, Stored<In>{x});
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

  KGEN_TARGET void run(const float* __restrict x, float* __restrict y, size_t n) const {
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

// A function of one operand. It treats all channels alike, so several samples can share a vector.
template <size_t Size, class Function> struct Map {
  const float* read(const float* flat) { return flat; }

  KGEN_TARGET void run(const float* __restrict x, float* __restrict y, size_t n) const {
    for (size_t i = 0; i < n * Size; i += lanes) {
      F32 result;
      Function()(vector_at(x + i), result);
      store(y + i, result);
    }
  }
};

// A function of `Parts` equal parts of the input, and then of parameters that have a value for each channel.
template <size_t Size, size_t Parts, size_t Parameters, class Function> struct Elementwise {
  Several<float[padded(Size)], Parameters> parameters;

  const float* read(const float* flat) {
    if constexpr (Parameters > 0)
      for (size_t i = 0; i < Parameters; ++i) memcpy(parameters[i], flat + i * Size, Size * sizeof(float));
    return flat + Parameters * Size;
  }

  KGEN_TARGET void run(const float* __restrict x, float* __restrict y, size_t n) const {
    for (size_t t = 0; t < n; ++t)
      for (size_t i = 0; i < Size; i += lanes) store(y + t * Size + i, call(x + t * Parts * Size, i));
  }

  template <class... Operands> KGEN_INLINE F32 call(const float* x, size_t i, Operands... operands) const {
    constexpr size_t next = sizeof...(Operands);
    if constexpr (next < Parts) {
      return call(x, i, operands..., vector_at(x + next * Size + i));
    } else if constexpr (next < Parts + Parameters) {
      return call(x, i, operands..., vector_at(parameters[next - Parts] + i));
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
