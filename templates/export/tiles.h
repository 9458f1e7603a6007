// A layer's rows may be too short for vectors, as with channels last. It then goes a tile of elements at a
// time, and `spread` gives each of those its channel's parameter.
constexpr size_t tile = 512, shortest_row = 256;

// For `count` elements from `start` on. It writes up to a vector beyond them. Loops know an input by its const.
template <class V, class T>
KGEN_OUTLINE const T* spread(T* each, const T* table, size_t channels, size_t inner, size_t start, size_t count) {
  size_t channel = start / inner % channels, run = inner - start % inner;
  for (size_t i = 0; i < count; i += run, run = inner) {
    if (inner == 1) {
      run = channels - channel < count - i ? channels - channel : count - i;
      memcpy(each + i, table + channel, run * sizeof(T)), channel = 0;
    } else {
      for (size_t k = i; k < i + run && k < count; k += V::lanes) store(each + k, V(table[channel]));
      if (++channel == channels) channel = 0;
    }
  }
  return each;
}
