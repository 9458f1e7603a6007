// Planar signals, in which each channel has a row of consecutive samples, and the past of those that
// convolutions look back on.

constexpr size_t planar_chunk = 64;  // the most samples at a time

// A signal that is needed only for the present chunk.
struct Scratch {
  static constexpr size_t stride = planar_chunk;
  float* data;
  float* back(size_t) const { return data; }
};

// The present chunk of a history, and the way back from it by whole taps.
struct Window {
  float* data;
  size_t stride, length, position, dilation;
  float* back(size_t taps) const {
    const size_t ago = taps * dilation;
    return data + (position < ago ? position + length : position) - ago;
  }
};

// A ring for each channel. Its first chunk stands again after its end, so that a chunk can be read or written in one
// piece from any position, and no call has to move the whole past. The rows are packed for the present rate.
struct History {
  uint32_t offset;  // from here to the samples, in bytes, which stays true in a copy
  uint32_t channels, lookback, stretch;  // the host has `stretch` samples for each of the model's
  uint32_t length, stride, position, next;

  static constexpr size_t length_for(size_t past) { return (past + 2 * planar_chunk - 1) / planar_chunk * planar_chunk; }
  // One more cache line takes what whole vectors spill, and makes the count odd, so the rows fall in different sets.
  static constexpr size_t stride_for(size_t past) { return length_for(past) + planar_chunk + 16; }

  void place(float* samples, uint32_t channel_count, uint32_t samples_back) {
    offset = uint32_t(reinterpret_cast<uintptr_t>(samples) - reinterpret_cast<uintptr_t>(this));
    channels = channel_count, lookback = samples_back;
  }
  float* data() const { return reinterpret_cast<float*>(reinterpret_cast<uintptr_t>(this) + offset); }
  Window window(size_t dilation) const { return {data(), stride, length, position, dilation * stretch}; }

  // After n samples have been written at `position`.
  template <size_t Channels> KGEN_INLINE void commit(size_t n) {
    const size_t begin = position, end = begin + n;
    next = uint32_t(end < length ? end : end - length);
    if (end > length) copy(length, 0, end - length, Channels);
    if (begin < planar_chunk) copy(begin, length + begin, least(end, planar_chunk) - begin, Channels);
  }

  KGEN_INLINE void copy(size_t from, size_t to, size_t n, size_t rows) {
    float* const samples = data();
    for (size_t i = 0, step = stride; i < n; i += lanes)
      for (size_t row = 0; row < rows; ++row) store(samples + row * step + to + i, vector_at(samples + row * step + from + i));
  }

  float& at(size_t channel, size_t ago) const { return data()[channel * stride + (next + length - ago) % length]; }

  KGEN_OUTLINE void reset(Delay delay) { memset(data(), 0, channels * sizeof(float)), spread(delay); }

  KGEN_OUTLINE void forget_past(Delay delay) {
    for (size_t c = 0; c < channels; ++c) data()[c] = at(c, 1);
    spread(delay);
  }

  // Lays out the rows for this rate, and fills row c with what is now float c. Backwards, so none is lost before its turn.
  KGEN_OUTLINE void spread(Delay delay) {
    stretch = delay.whole, position = next = 0;
    length = uint32_t(length_for(lookback * stretch)), stride = uint32_t(stride_for(lookback * stretch));
    for (size_t c = channels; c-- > 0;) {
      const F32 level = data()[c];
      for (size_t i = 0; i < stride; i += lanes) store(data() + c * stride + i, level);
    }
  }

  KGEN_OUTLINE float* save(float* flat) const {
    for (size_t c = 0; c < channels; ++c)
      for (size_t ago = lookback * stretch; ago > 0; --ago) *flat++ = at(c, ago);
    return flat;
  }

  KGEN_OUTLINE const float* restore(const float* flat) {
    for (size_t c = 0; c < channels; ++c)
      for (size_t ago = lookback * stretch; ago > 0; --ago) at(c, ago) = *flat++;
    copy(0, length, planar_chunk, channels);
    return flat;
  }
};

// A loop is passed a Scratch or a History*, which are small, and opens them itself.
KGEN_INLINE Scratch to_read(Scratch signal, size_t = 0) { return signal; }
KGEN_INLINE Window to_read(const History* signal, size_t dilation = 0) { return signal->window(dilation); }
KGEN_INLINE Scratch to_write(Scratch signal) { return signal; }
KGEN_INLINE Window to_write(History* signal) { return signal->position = signal->next, signal->window(0); }
template <size_t Channels> KGEN_INLINE void commit(Scratch, size_t) {}
template <size_t Channels> KGEN_INLINE void commit(History* signal, size_t n) { signal->commit<Channels>(n); }

template <size_t Channels, class Signal> KGEN_OUTLINE void to_planar(const float* from, Signal signal, size_t n) {
  const auto rows = to_write(signal);
  float* const to = rows.back(0);
  if constexpr (Channels == 1)
    for (size_t t = 0; t < n; t += lanes) store(to + t, vector_at(from + t));
  else
    for (size_t t = 0; t < n; ++t)
      for (size_t c = 0; c < Channels; ++c) to[c * rows.stride + t] = from[t * Channels + c];
  commit<Channels>(signal, n);
}

template <size_t Channels, class Signal> KGEN_OUTLINE void to_interleaved(Signal signal, float* to, size_t n) {
  const auto rows = to_read(signal);
  const float* from = rows.back(0);
  if constexpr (Channels == 1)
    for (size_t t = 0; t < n; t += lanes) store(to + t, vector_at(from + t));
  else
    for (size_t t = 0; t < n; ++t)
      for (size_t c = 0; c < Channels; ++c) to[t * Channels + c] = from[c * rows.stride + t];
}
