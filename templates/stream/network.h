// A model: its layers take turns on a short run of samples, which keeps each one's weights close at hand.
// `Layers` is generated. All of a Network is plain data, and starts as zeros.

template <class Layers> struct Network {
  static constexpr size_t inputs = Layers::inputs, outputs = Layers::outputs, chunk = Layers::chunk;
  struct State {
    typename Layers::State layers;
    Delay delay;
  } state;  // first, and the same on every target, so that it can be saved
  float input_gain, skip, output_gain;
  alignas(64) float input[padded(chunk * inputs) + 16];
  alignas(64) float scratch[2][padded(chunk * Layers::widest) + 16];
  Layers layers;

  // The Network inside memory of any alignment. The first byte says where it starts. If the memory has been
  // copied to an address of another alignment, the Network is moved back onto a cache line.
  static Network& in(unsigned char* memory) {
    const size_t start = aligned_start(memory);
    if (KGEN_UNLIKELY(memory[0] != start)) memmove(memory + start, memory + memory[0], sizeof(Network));
    memory[0] = static_cast<unsigned char>(start);
    return *static_cast<Network*>(static_cast<void*>(memory + start));
  }
  static size_t aligned_start(const unsigned char* memory) { return 64 - reinterpret_cast<uintptr_t>(memory) % 64; }

  static void create(unsigned char* memory, const float* flat) {
    memset(memory, 0, Layers::bytes);
    static_assert(sizeof(Network) + 64 <= Layers::bytes, "the model outgrows its memory");
    memory[0] = static_cast<unsigned char>(aligned_start(memory));
    in(memory).state.delay = {1, 0};
    in(memory).set_weights(flat, Layers::weights);
  }

  bool set_weights(const float* flat, size_t count) {
    if (count != Layers::weights) return false;
    for (size_t i = 0; i < count; ++i)
      if (!is_finite(flat[i])) return false;
    flat = layers.read(flat);
    input_gain = flat[0], skip = flat[1], output_gain = flat[2];
    return true;
  }

  bool set_sample_rate(double host_rate, double model_rate) {
    if (!(model_rate > 0 && host_rate >= model_rate && host_rate <= Delay::longest * model_rate)) return false;
    const float ratio = float(host_rate / model_rate);
    if (!is_finite(ratio)) return false;
    state.delay.whole = uint32_t(ratio);
    state.delay.fraction = ratio - float(state.delay.whole);
    Layers::forget_past(state.layers);
    return true;
  }

  void reset() { memset(&state.layers, 0, sizeof state.layers); }

  KGEN_OUTLINE void process(const float* x, float* y, size_t n) {
    if (outputs > inputs && x == y && n > chunk)  // in place, the outputs would overtake the inputs
      x = static_cast<const float*>(memmove(y + n * (outputs - inputs), x, n * inputs * sizeof(float)));
    const FlushToZero flushing(Layers::recurrent);
    for (size_t t = 0; t < n; t += chunk) {
      const size_t count = least(chunk, n - t);
      float* const result = outputs % lanes == 0 ? y + t * outputs : scratch[Layers::depth % 2];
      take(x + t * inputs, count);
      layers.run(state.layers, state.delay, input, {scratch[0], scratch[1]}, result, count);
      give(result, y + t * outputs, count);
    }
    flushing.restore();
  }

  // Runs silence, with `knobs` on the other inputs, in rounds of 1,024 of the model's samples. It is over when the
  // output stands still, or is quiet and moves more than in the round before: then only rounding noise is left.
  bool settle(const float* knobs) {
    float x[inputs] = {}, y[outputs], start[outputs], before = 0x1p100f;
    if (knobs) memcpy(x + 1, knobs, (inputs - 1) * sizeof(float));
    for (int round = 0; round < 256; ++round) {
      float movement = 0;
      process(x, start, 1);
      for (size_t t = 1; t < 1024 * state.delay.whole; ++t) {
        process(x, y, 1);
        for (size_t j = 0; j < outputs; ++j) {
          if (!is_finite(y[j])) return false;
          const float moved = magnitude(y[j] - start[j]) / (1 + magnitude(y[j]));
          if (moved > movement) movement = moved;
        }
      }
      if (movement <= 2e-7f || (movement <= 1e-3f && movement > 1.25f * before)) return true;
      before = movement;
    }
    return false;
  }

  KGEN_INLINE void take(const float* x, size_t n) {
    transform(x, input, n * inputs, [&](F32 a, size_t) KGEN_BODY {
      // Huge inputs have long saturated every gate, but could overflow a sum and leave NaN in the state.
      const F32 bounded = Layers::recurrent ? maximum(-0x1p60f, minimum(0x1p60f, a)) : a;
      return zero_unless(abs(a) < F32::bits(0x7f800000), bounded);
    });
    if (input_gain != 1)
      for (size_t t = 0; t < n; ++t) input[t * inputs] *= input_gain;
  }

  KGEN_INLINE void give(float* result, float* y, size_t n) const {
    if (inputs != outputs && skip != 0)
      for (size_t t = 0; t < n; ++t)
        for (size_t j = 0; j < outputs; ++j) result[t * outputs + j] += input[t * inputs + (inputs > outputs ? j : 0)];
    if (outputs % lanes == 0 && skip == 0 && output_gain == 1) return;
    const bool adds = inputs == outputs && skip != 0;
    const F32 gain = output_gain;
    transform(result, y, n * outputs, [&](F32 a, size_t i) KGEN_BODY {
      return (adds ? a + vector_at(input + i) : a) * gain;
    });
  }

  // The last few floats go one by one: a load waits long for a store that was masked.
  template <class F> KGEN_INLINE static void transform(const float* from, float* to, size_t count, const F& f) {
    size_t i = 0;
    for (; i + lanes <= count; i += lanes) store(to + i, f(vector_at(from + i), i));
    for (; i < count; ++i) to[i] = first(f(from[i], i));
  }
};
