// A model: its layers take turns on a short run of samples, which keeps each one's weights close at hand.
// `Layers` is generated. All of a Network is plain data, and starts as zeros.

template <class Layers> struct Network {
  static constexpr size_t inputs = Layers::inputs, outputs = Layers::outputs, chunk = Layers::chunk;
  static constexpr bool remembers = Layers::recurrent || Layers::looks_back;
  Delay delay;
  float input_gain, skip, output_gain;
  alignas(64) float input[padded(chunk * inputs) + 16];
  alignas(64) float output[padded(chunk * outputs) + 16];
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

  KGEN_TARGET static void create(unsigned char* memory, const float* flat) {
    memset(memory, 0, Layers::bytes);
    static_assert(sizeof(Network) + 64 <= Layers::bytes, "the model outgrows its memory");
    memory[0] = static_cast<unsigned char>(aligned_start(memory));
    Network& network = in(memory);
    network.delay = {1, 0};
    network.layers.lay_out();
    network.set_weights(flat, Layers::weights);
    network.reset();
  }

  bool set_weights(const float* flat, size_t count) {
    if (count != Layers::weights) return false;
    for (size_t i = 0; i < count; ++i)
      if (!is_finite(flat[i])) return false;
    flat = layers.read(flat);
    input_gain = flat[0], skip = flat[1], output_gain = flat[2];
    return true;
  }

  // After a change, it is as if the state had always been what it is now, which makes no click.
  KGEN_OUTLINE bool set_sample_rate(double host_rate, double model_rate) {
    if (!(model_rate > 0 && host_rate >= model_rate && host_rate <= Layers::max_ratio * model_rate)) return false;
    const float ratio = float(host_rate / model_rate);
    if (!is_finite(ratio)) return false;
    const Delay wanted = {uint32_t(ratio), ratio - float(uint32_t(ratio))};
    if (Layers::looks_back && wanted.fraction != 0) return false;
    if (wanted.whole == delay.whole && wanted.fraction == delay.fraction) return true;
    delay = wanted;
    layers.each_memory([&](auto& memory) KGEN_BODY { memory.forget_past(delay); });
    return true;
  }

  KGEN_OUTLINE void reset() { layers.each_memory([&](auto& memory) KGEN_BODY { memory.reset(delay); }); }

  // The state as a flat array, which is the same on every target.
  KGEN_OUTLINE void save(float* flat) { layers.each_memory([&](auto& memory) KGEN_BODY { flat = memory.save(flat); }); }
  KGEN_OUTLINE void restore(const float* flat) {
    layers.each_memory([&](auto& memory) KGEN_BODY { flat = memory.restore(flat); });
  }

  // While `settling`, each history is filled with its newest sample before it is read.
  KGEN_OUTLINE void process(const float* x, float* y, size_t n, bool settling = false) {
    const bool apart = uintptr_t(x + n * inputs) <= uintptr_t(y) || uintptr_t(y + n * outputs) <= uintptr_t(x);
    const bool may_borrow = !remembers && apart && input_gain == 1 && skip == 0;
    if (outputs > inputs && x == y && n > chunk)  // in place, the outputs would overtake the inputs
      x = static_cast<const float*>(memmove(y + n * (outputs - inputs), x, n * inputs * sizeof(float)));
    const FlushToZero flushing(remembers);
    for (size_t t = 0; t < n; t += chunk) {
      const size_t count = least(chunk, n - t);
      float* const result = outputs % lanes == 0 ? y + t * outputs : output;
      // Finite input is read where it lies, if enough follows it for the loops to read beyond.
      const float* const given = x + t * inputs;
      const bool borrows = may_borrow && (n - t - count) * inputs >= 4 * lanes && is_plain(given, count * inputs);
      if (!borrows) take(given, count);
      layers.run(delay, borrows ? given : input, result, count, settling);
      give(result, y + t * outputs, count);
    }
    flushing.restore();
  }

  // Runs silence, with `knobs` on the other inputs. One sample settles the histories. Cells take rounds of 1,024 of the
  // model's samples, until the output stands still, or is quiet and moves more than in the round before: then only
  // rounding noise is left.
  bool settle(const float* knobs) {
    float x[inputs] = {}, y[outputs], start[outputs], before = 0x1p100f;
    if (knobs) memcpy(x + 1, knobs, (inputs - 1) * sizeof(float));
    process(x, start, 1, true);
    if (!Layers::recurrent) return true;
    for (int round = 0; round < 256; ++round) {
      float movement = 0;
      for (size_t t = 1024 * delay.whole; t > 0; --t) {
        process(x, y, 1, t == 1);
        for (size_t j = 0; j < outputs; ++j) {
          if (!is_finite(y[j])) return false;
          const float moved = magnitude(y[j] - start[j]) / (1 + magnitude(y[j]));
          if (moved > movement) movement = moved;
        }
      }
      if (movement <= 2e-7f || (movement <= 1e-3f && movement > 1.25f * before)) return true;
      before = movement;
      memcpy(start, y, sizeof y);
    }
    return false;
  }

  // False if a float is not finite, and perhaps if some are huge.
  KGEN_INLINE static bool is_plain(const float* x, size_t count) {
    F32 sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    for (size_t i = 0; i < count; i += 4 * lanes) {
      KGEN_EACH for (size_t v = 0; v < 4; ++v) {
        fetch_ahead<F32>(x + i + v * lanes);
        sums[v] = sums[v] + vector_at(x + i + v * lanes);
      }
    }
    return all(finite_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])));
  }

  KGEN_INLINE void take(const float* x, size_t n) {
    transform(x, input, n * inputs, [&](F32 a, size_t i) KGEN_BODY {
      if (inputs >= lanes) fetch_ahead<F32>(x + i);
      // Huge inputs have long saturated every gate, but could overflow a sum and leave NaN in the state.
      return zero_unless(finite_lanes(a), remembers ? maximum(-0x1p60f, minimum(0x1p60f, a)) : a);
    });
    if (input_gain != 1)
      for (size_t t = 0; t < n; ++t) input[t * inputs] *= input_gain;
  }

  KGEN_INLINE void give(float* result, float* y, size_t n) const {
    if (inputs != outputs && skip != 0)
      for (size_t t = 0; t < n; ++t)
        for (size_t j = 0; j < outputs; ++j) result[t * outputs + j] += input[t * inputs + (inputs > outputs ? j : 0)];
    if (!Layers::looks_back && outputs % lanes == 0 && skip == 0 && output_gain == 1) return;
    const bool adds = inputs == outputs && skip != 0;
    const F32 gain = output_gain;
    transform(result, y, n * outputs, [&](F32 a, size_t i) KGEN_BODY {
      a = (adds ? a + vector_at(input + i) : a) * gain;
      // Convolutions need not saturate, so a deep stack of them can overflow even on a bounded input.
      return Layers::looks_back ? zero_unless(finite_lanes(a), a) : a;
    });
  }

  KGEN_INLINE static auto finite_lanes(F32 a) { return abs(a) < F32::bits(0x7f800000); }

  // The last few floats go one by one: a load waits long for a store that was masked.
  template <class F> KGEN_INLINE static void transform(const float* from, float* to, size_t count, const F& f) {
    size_t i = 0;
    for (; i + lanes <= count; i += lanes) store(to + i, f(vector_at(from + i), i));
    for (; i < count; ++i) to[i] = first(f(from[i], i));
  }
};
