// Planar signals, in which each channel has a row of consecutive samples, and the past of those that
// convolutions look back on.

constexpr size_t planar_chunk = 64;  // the most samples at a time

struct Rows {
  float* data;
  size_t stride;
  const float* back(size_t) const { return data; }
};

// Rows that also reach into the past, by whole taps.
struct Taps {
  const float* data;
  size_t stride, length, position, dilation;
  const float* back(size_t taps) const {
    const size_t ago = taps * dilation;
    return data + (position < ago ? position + length : position) - ago;
  }
};

// A ring for each channel. Its first chunk stands again after its end, so that a chunk can be read or written in
// one piece from any position, and no call has to move the whole past. The rows are packed for the present rate.
struct Ring {
  uint32_t channels, stretch, past;  // `past` counts the host's samples, which are `stretch` times the model's
  uint32_t length, stride, position, next;

  static constexpr size_t length_for(size_t past) { return (past + 2 * planar_chunk - 1) / planar_chunk * planar_chunk; }
  // One more cache line takes what whole vectors spill, and makes the count odd, so the rows fall in different sets.
  static constexpr size_t stride_for(size_t past) { return length_for(past) + planar_chunk + 16; }

  // Starts again, as if each channel had always had its value in `levels`.
  KGEN_OUTLINE void fill(float* data, const float* levels) {
    length = uint32_t(length_for(past)), stride = uint32_t(stride_for(past)), position = next = 0;
    for (size_t c = 0; c < channels; ++c)
      for (size_t i = 0; i < stride; i += lanes) store(data + c * stride + i, F32(levels[c]));
  }

  // After n samples have been written at `position`.
  KGEN_INLINE void commit(float* data, size_t n) {
    const size_t end = position + n;
    next = uint32_t(end < length ? end : end - length);
    if (end > length) copy(data + length, data, end - length);
    if (position < planar_chunk) copy(data + position, data + length + position, least(end, planar_chunk) - position);
  }

  KGEN_OUTLINE void copy(const float* from, float* to, size_t n) const {
    const size_t step = stride, end = channels * step;
    for (size_t i = 0; i < n; i += lanes)
      for (size_t row = 0; row < end; row += step) store(to + row + i, vector_at(from + row + i));
  }

  size_t index(size_t channel, size_t ago) const { return channel * stride + (next + length - ago) % length; }

  KGEN_OUTLINE float* save(const float* data, float* flat) const {
    for (size_t c = 0; c < channels; ++c)
      for (size_t ago = past; ago > 0; --ago) *flat++ = data[index(c, ago)];
    return flat;
  }

  KGEN_OUTLINE const float* restore(float* data, const float* flat) {
    for (size_t c = 0; c < channels; ++c)
      for (size_t ago = past; ago > 0; --ago) data[index(c, ago)] = *flat++;
    copy(data, data + length, planar_chunk);
    return flat;
  }
};

template <size_t Channels, size_t Lookback, size_t MaxRatio> struct History {
  Ring ring;
  alignas(64) float data[Channels * Ring::stride_for(Lookback * MaxRatio)];

  // The producer writes a chunk at `advance()` and commits it. Then it is the `latest()`.
  Rows advance() { return ring.position = ring.next, latest(); }
  Rows latest() { return {data + ring.position, ring.stride}; }
  Taps taps(size_t dilation) const { return {data, ring.stride, ring.length, ring.position, dilation * ring.stretch}; }
  KGEN_INLINE void commit(size_t n, bool settling) {
    ring.commit(data, n);
    if (KGEN_UNLIKELY(settling)) forget_past({ring.stretch, 0});
  }

  KGEN_TARGET void reset(Delay delay) {
    const float zeros[Channels] = {};
    fill(delay, zeros);
  }
  KGEN_OUTLINE void forget_past(Delay delay) {
    float newest[Channels];
    for (size_t c = 0; c < Channels; ++c) newest[c] = data[ring.index(c, 1)];
    fill(delay, newest);
  }
  KGEN_INLINE void fill(Delay delay, const float* levels) {
    ring.channels = Channels, ring.stretch = delay.whole, ring.past = Lookback * delay.whole;
    ring.fill(data, levels);
  }
  KGEN_TARGET float* save(float* flat) const { return ring.save(data, flat); }
  KGEN_TARGET const float* restore(const float* flat) { return ring.restore(data, flat); }
};

template <size_t Channels> KGEN_INLINE void transpose(const float* from, Rows to, size_t n) {
  if constexpr (Channels == 1)
    for (size_t t = 0; t < n; t += lanes) store(to.data + t, vector_at(from + t));
  else
    for (size_t t = 0; t < n; ++t)
      for (size_t c = 0; c < Channels; ++c) to.data[c * to.stride + t] = from[t * Channels + c];
}

template <size_t Channels> KGEN_INLINE void transpose(Rows from, float* to, size_t n) {
  if constexpr (Channels == 1)
    for (size_t t = 0; t < n; t += lanes) store(to + t, vector_at(from.data + t));
  else
    for (size_t t = 0; t < n; ++t)
      for (size_t c = 0; c < Channels; ++c) to[t * Channels + c] = from.data[c * from.stride + t];
}
