constexpr size_t buffered = 256;

// A contiguous view of some elements of a strided array.
template <class S> struct Buffer {
  static constexpr ptrdiff_t size = sizeof(S), batch = 8;
  char* data;
  ptrdiff_t stride;
  alignas(64) S copy[buffered];

  KGEN_INLINE Buffer(char* start, ptrdiff_t step) : data(start), stride(step) {}
  KGEN_INLINE S* at(size_t i) { return stride == size ? reinterpret_cast<S*>(data) + i : copy; }
  KGEN_OUTLINE S* read(size_t i, size_t count) {
    if (stride == size) return at(i);
    const char* from = data + ptrdiff_t(i) * stride;
    // The compiler turns a reversal into shuffles, once its stride is a constant.
    if (stride == -size) move(copy, size, from, -size, count);
    else move(copy, size, from, stride, count);
    return copy;
  }
  KGEN_OUTLINE void write(size_t i, size_t count) {
    if (stride != size) move(data + ptrdiff_t(i) * stride, stride, copy, size, count);
  }
  KGEN_INLINE static void move(void* to, ptrdiff_t to_step, const void* from, ptrdiff_t from_step, size_t count) {
    char* target = static_cast<char*>(to);
    const char* source = static_cast<const char*>(from);
    ptrdiff_t k = 0;
    for (; k + batch <= ptrdiff_t(count); k += batch) {
      S held[batch];
      KGEN_UNROLL for (ptrdiff_t j = 0; j < batch; ++j) memcpy(held + j, source + (k + j) * from_step, size);
      KGEN_UNROLL for (ptrdiff_t j = 0; j < batch; ++j) memcpy(target + (k + j) * to_step, held + j, size);
    }
    for (; k < ptrdiff_t(count); ++k) memcpy(target + k * to_step, source + k * from_step, size);
  }
};

template <class T, class S> KGEN_INLINE T read_one(const S* p) {
  if constexpr (sizeof(S) == 2) {
    F32 converted;
    load(converted, p, 1);
    return first(converted);
  } else {
    S number;
    memcpy(&number, p, sizeof number);
    return T(number);
  }
}
