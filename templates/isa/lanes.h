#if !KGEN_GNU
// A register that can be indexed and made from a list of lanes, as those of GCC and Clang can.
template <class Native, class T> struct Lanes {
  Native all;
  Lanes() = default;
  KGEN_INLINE explicit Lanes(Native native) : all(native) {}
  template <class... Rest> KGEN_INLINE Lanes(T a, T b, Rest... rest) {
    const T listed[sizeof all / sizeof(T)] = {a, b, T(rest)...};
    memcpy(&all, listed, sizeof all);
  }
  KGEN_INLINE operator Native() const { return all; }
  KGEN_INLINE T& operator[](size_t i) { return reinterpret_cast<T*>(&all)[i]; }
  KGEN_INLINE T operator[](size_t i) const { return reinterpret_cast<const T*>(&all)[i]; }
};
#endif
