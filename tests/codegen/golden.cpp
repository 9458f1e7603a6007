// f = a table
//
// Its docstring.
//
// float32 on avx2: 10 operations, and 40 more that are rarely needed
struct f {
  [[maybe_unused]] alignas(64) static constexpr float table1[8] = {
      6.84375f, -5.40625f, -8.296875f, 15.203125f, -10.125f, -5.671875f, 4.4375f, 9.0f};
  [[maybe_unused]] alignas(64) static constexpr float table2[8] = {
      10.828125f, -10.375f, -6.328125f, 5.140625f, -9.734375f, -8.515625f, 14.75f, 13.5f};
  [[maybe_unused]] alignas(64) static constexpr float table3[8] = {
      -14.3125f, -2.59375f, -10.375f, 3.109375f, 8.96875f, -3.359375f, 12.0f, 4.34375f};

  template <class V, class Rare = Now>
  KGEN_INLINE auto operator()(V x, V& y, Rare = {}) const {
    V v1 = 3145728.0f + x;  // the piece, in the low bits
    V v2 = x - (v1 - 3145728.0f);
    V v3 = fma(lookup<3>(table1, v1), v2, lookup<3>(table2, v1));
    V v4 = fma(v3, v2, lookup<3>(table3, v1));  // its polynomial
    auto m5 = abs(x) < 3.875f;
    V v6 = v4;
    if (Rare::now && KGEN_UNLIKELY(!all(m5))) {
      V v7 = (0.75f * (1.0f + (0.75f * x))) + x;
      V v8 = (0.75f * (3.0f + (0.75f * v7))) + x;
      V v9 = (0.75f * (5.0f + (0.75f * v8))) + x;
      V v10 = (0.75f * (7.0f + (0.75f * v9))) + x;
      V v11 = (0.75f * (9.0f + (0.75f * v10))) + x;
      V v12 = (0.75f * (11.0f + (0.75f * v11))) + x;
      V v13 = (0.75f * (13.0f + (0.75f * v12))) + x;
      V v14 = (0.75f * (15.0f + (0.75f * v13))) + x;
      V v15 = (0.75f * (17.0f + (0.75f * v14))) + x;
      V v16 = (0.75f * (19.0f + (0.75f * v15))) + x;
      v6 = select(m5, v6, v16);
    }
    y = v6;
    return Unless<MaskOf<V>>{m5};
  }
};

// The elements from `i` to `end`, a vector at a time. It touches no memory beyond them.
template <class Kernel>
KGEN_OUTLINE void map_prefetching_deferring_asking_again_range(const Kernel kernel, const float* in0, float* out1, size_t i, size_t end) {
  for (; i < end; i += Pair<F32>::lanes) {
    const size_t count = end - i < Pair<F32>::lanes ? end - i : Pair<F32>::lanes;
    Pair<F32> x0, x1;
    load(x0, in0 + i, count);
    if (count < Pair<F32>::lanes) {  // zeros might take a slow path, so the spare lanes repeat the first
      const auto is_spare = leading(Pair<F32>(float(1)), count) == float(0);
      x0 = select(is_spare, Pair<F32>(first(x0)), x0);
    }
    one_vector(kernel, x0, x1);
    store(out1 + i, x1, count);
  }
}

// All `n` elements, a Group of vectors at a time. Lanes that need a rare path wait in a queue, which keeps
// that path out of the hot loop and gives it full vectors to work on.
template <class Group, class Kernel>
KGEN_OUTLINE void map_prefetching_deferring_asking_again(const Kernel kernel, const float* in0, float* out1, size_t n) {
  align_stack();
  size_t i = 0;
  // Stores that straddle cache lines are slow, so a long array starts with the elements before one.
  if (n >= 1024) i = (0 - uintptr_t(out1)) % 64 / sizeof *out1;
  if (i) map_prefetching_deferring_asking_again_range(kernel, in0, out1, 0, i);
  // An output that cannot stay in the cache goes around it, unless it was just read.
  const bool streaming = n * sizeof *out1 >= (size_t(16) << 20)
      && sizeof(Group) >= 64  // a line that is streamed only in part is very slow
      && uintptr_t(out1 + i) % 64 == 0
      && uintptr_t(in0) != uintptr_t(out1);
  const bool in_place = false | (out1 == in0);
  constexpr size_t most_groups = 64, most_lanes = 512;
  while (i + Group::lanes <= n) {
    // No branch here depends on the data. A wrong guess would lose all the work in flight.
    const size_t start = i, groups = (n - i) / Group::lanes < most_groups ? (n - i) / Group::lanes : most_groups;
    MaskOf<Group> masks[most_groups];
    uint8_t waiting[most_groups];
    size_t count = 0;
    for (size_t group = 0; group < groups; ++group, i += Group::lanes) {
      Group x0, x1;
      load(x0, in0 + i), fetch_ahead<Group>(in0 + i);
      const auto rare = kernel(x0, x1, Later());
      [[maybe_unused]] const MaskOf<Group> mask = mask_of(rare);
      waiting[group] = any(rare), count += waiting[group];
      if (KGEN_UNLIKELY(in_place)) {  // the lanes that wait keep their inputs
        masks[group] = mask;
        Group kept;
        load(kept, out1 + i), x1 = select(mask, kept, x1);
      }
      streaming && !any(rare) ? stream(out1 + i, x1) : store(out1 + i, x1);
    }
    if (!count) continue;

    for (size_t k = 0, listed = 0; listed < count; ++k) {  // from flags to a list
      const uint8_t flag = waiting[k];
      waiting[listed] = uint8_t(k), listed += flag;
    }
    for (size_t done = 0, taken = 0; done < count;) {
      alignas(64) float queue0[most_lanes + Group::lanes + Pair<F32>::lanes];
      alignas(64) float queue1[most_lanes + Group::lanes + Pair<F32>::lanes];
      size_t queued = 0;
      for (; taken < count && queued < most_lanes; queued += packed(masks[waiting[taken++]])) {
        const size_t at = start + waiting[taken] * Group::lanes;
        Group x0, x1;
        load(x0, in0 + at);
        if (!in_place) masks[waiting[taken]] = mask_of(kernel(x0, x1, Later()));
        pack(queue0 + queued, masks[waiting[taken]], x0);
      }
      store(queue0 + queued, Pair<F32>(queue0[queued - 1]));
      for (size_t k = 0; k < queued; k += Pair<F32>::lanes) {
        Pair<F32> x0, x1;
        load(x0, queue0 + k);
        one_vector(kernel, x0, x1);
        store(queue1 + k, x1);
      }
      for (size_t k = 0; done < taken; k += packed(masks[waiting[done++]])) {
        const size_t at = start + waiting[done] * Group::lanes;
        Group x1 = float(0);
        load(x1, out1 + at);
        unpack(x1, masks[waiting[done]], queue1 + k);
        store(out1 + at, x1);
      }
    }
  }
  if (streaming) finish_streaming();
  if (i < n) map_prefetching_deferring_asking_again_range(kernel, in0, out1, i, n);
}
