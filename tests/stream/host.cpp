// Reads 100 samples and another model's weights, and writes what the exported models make of them.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <type_traits>
#include <vector>

#include "acts.h"

#define CHECK(condition) \
  if (!(condition)) std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::exit(1)

using Floats = std::vector<float>;  // of the exact size, so that a sanitizer sees any access beyond

static_assert(std::is_trivially_copyable_v<acts::amp> && alignof(acts::amp) == 1);
static_assert(acts::fan::inputs == 1 && acts::fan::outputs == 7);

static acts::amp constructed_before_main;

static Floats read(size_t count) {
  Floats floats(count);
  CHECK(std::fread(floats.data(), sizeof(float), count, stdin) == count);
  return floats;
}

static void write(const Floats& floats) { std::fwrite(floats.data(), sizeof(float), floats.size(), stdout); }

static bool same(const Floats& a, const Floats& b) { return !std::memcmp(a.data(), b.data(), a.size() * sizeof(float)); }

static Floats through(acts::amp& model, const Floats& x) {
  Floats y(x.size());
  model.process(x.data(), y.data(), x.size());
  return y;
}

int main() {
  const Floats x = read(100);
  Floats weights = read(acts::amp::weight_count);
  acts::amp model;
  const Floats plain = through(model, x);
  write(plain);

  // In place, in blocks of growing size, each by a copy at an address of another alignment.
  Floats y = x;
  acts::amp* latest = &constructed_before_main;
  std::vector<unsigned char> rooms[14];
  for (size_t size = 0, done = 0; size < 14; done += size++) {
    rooms[size].resize(sizeof(acts::amp) + 5 * size);
    latest = new (rooms[size].data() + 5 * size) acts::amp(*latest);
    latest->process(&y[done], &y[done], size);
  }
  latest->process(&y[91], &y[91], 9);
  CHECK(same(y, plain));
  CHECK(same(through(constructed_before_main, x), plain));
  model.process(nullptr, nullptr, 0);

  CHECK(model.settle());
  CHECK(!model.set_sample_rate(44100) && !model.set_sample_rate(17, 1) && model.set_sample_rate(120000));
  model.reset();
  write(through(model, x));

  model = acts::amp();
  CHECK(model.set_weights(weights.data(), weights.size()));
  CHECK(!model.set_weights(weights.data(), weights.size() - 1));
  weights[0] = 100, std::memcpy(&weights[9], &x[50], sizeof(float));  // a NaN
  CHECK(!model.set_weights(weights.data(), weights.size()));
  write(through(model, x));

  // In place with more outputs than inputs.
  y = x, y.resize(700);
  acts::fan().process(y.data(), y.data(), 100);
  write(y);

  // Histories, whose ends these blocks cross at many positions.
  static_assert(acts::wave::loudness == -18);
  std::vector<acts::wave> waves(1);
  for (size_t first = 1; first < 100; first += 20) {
    y = x;
    waves[0].process(y.data(), y.data(), first), waves[0].process(&y[first], &y[first], 100 - first);
    write(y);
  }
  weights = read(acts::wave::weight_count);
  CHECK(waves[0].set_weights(weights.data(), weights.size()));
  CHECK(!waves[0].set_sample_rate(3, 2) && !waves[0].set_sample_rate(3, 1) && waves[0].set_sample_rate(2, 1));
  CHECK(waves[0].settle());
  waves[0].reset();
  waves[0].process(x.data(), y.data(), 100);
  write(y);
}
