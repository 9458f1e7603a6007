constexpr size_t buffered = 256;

// A contiguous view of some elements of a strided array.
template <class S> struct Buffer {
  char* data;
  ptrdiff_t stride;
  alignas(64) S copy[buffered];

  KGEN_INLINE Buffer(char* start, ptrdiff_t step) : data(start), stride(step) {}
  KGEN_INLINE S* at(size_t i) { return stride == sizeof(S) ? reinterpret_cast<S*>(data) + i : copy; }
  KGEN_OUTLINE S* read(size_t i, size_t count) {
    const ptrdiff_t step = stride;
    const char* from = data + ptrdiff_t(i) * step;
    if (step == sizeof(S)) return at(i);
    for (size_t k = 0; k < count; ++k) memcpy(copy + k, from + ptrdiff_t(k) * step, sizeof(S));
    return copy;
  }
  KGEN_OUTLINE void write(size_t i, size_t count) {
    const ptrdiff_t step = stride;
    char* to = data + ptrdiff_t(i) * step;
    if (step == sizeof(S)) return;
    for (size_t k = 0; k < count; ++k) memcpy(to + ptrdiff_t(k) * step, copy + k, sizeof(S));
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
