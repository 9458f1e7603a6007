#include <cmath>
#include <cstdio>
#include <vector>

#include "acts.h"

int main() {
  const float drive = 3;
  std::vector<float> signal(480);
  for (size_t i = 0; i < signal.size(); ++i) signal[i] = std::sin(0.05f * float(i));

  std::vector<float> clipped(signal.size());
  acts::soft_clip(signal.data(), drive, clipped.data(), signal.size());

  double worst = 0;
  for (size_t i = 0; i < signal.size(); ++i) {
    const double exact = std::tanh(double(drive) * signal[i]) / std::tanh(double(drive));
    if (!(std::abs(clipped[i] - exact) <= worst)) worst = std::abs(clipped[i] - exact);
  }
  std::printf("slope at 0: %.4f\nworst error: %.1e\n", acts::soft_clip_grad(0.0f, drive), worst);
  return worst < 1e-6 ? 0 : 1;
}
