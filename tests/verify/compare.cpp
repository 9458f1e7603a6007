// Judges a function and its derivative on runs of consecutive floats. sweep.py defines the macros.
//
// Calling libm for each of 2^32 inputs takes minutes, so a vector loop first screens every result against an
// estimate that is good to `resolution`. Only libm itself convicts: it judges each result that may be the
// worst so far or over the bound, and each one for which there is no such estimate.
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "special.h"

struct Worst {
    double error;
    float input;
};

namespace {

constexpr int longest = 8192, shortest = 16;  // runs; a run lies in one binade, so it is evenly spaced
constexpr double resolution = 1.0 / 256;      // in units
constexpr double bounds[2] = {VALUE_BOUND, SLOPE_BOUND};
constexpr double unit_floor = 0x1p-110, overflow = 0x1p128;

double square(double x) { return x * x; }
double sigmoid(double x) { return 1 / (1 + exp(-x)); }
double softplus(double x) { return fmax(x, 0) + log1p(exp(-fabs(x))); }
double normal(double x) { return erfc(-x * M_SQRT1_2) / 2; }

// Unlike fmax and fmin, these vectorize. They give `b` when `a` is NaN.
double larger(double a, double b) { return a > b ? a : b; }
double smaller(double a, double b) { return a < b ? a : b; }

double ulp(double x) {
    double binade = smaller(larger(fabs(x), FLT_MIN), FLT_MAX);
    uint64_t bits;
    memcpy(&bits, &binade, sizeof bits);
    bits &= uint64_t{0x7ff} << 52;
    memcpy(&binade, &bits, sizeof bits);
    return binade * FLT_EPSILON;
}

// The value and two derivatives. An index into these is called an order.
struct Exact {
    double of[3];
};

inline Exact spelled(double x, double s, double c) {
    const double y = VALUE, slope = SLOPE, curvature = CURVATURE;
    return {{y, y == y ? slope : y, curvature}};
}

Exact exact_at(double x) {
    if (isnan(x)) return {{x, x, x}};
    Exact exact = spelled(x, sin(x), cos(x));
    if (RIPPLES) return exact;
    if (isinf(x)) {  // 0 * inf in a spelling: take the limit
        const Exact far = spelled(copysign(1e100, x), 0, 0);
        for (int order = 0; order < 2; order++)
            if (isnan(exact.of[order])) exact.of[order] = far.of[order];
        return exact;
    }
    const double step = ulp(x) / 1024;
    exact.of[2] = (spelled(x + step, 0, 0).of[1] - exact.of[1]) / step;
    return exact;
}

inline double unit(int order, double exact, double slope, double x) {
    const double drift = fabs(slope) * ulp(x);
    double size = larger(ulp(exact), unit_floor);
    if (order == 1 || !PLAIN_ULP) size = larger(drift < INFINITY && fabs(x) < INFINITY ? drift : 0, size);
    return size;
}

inline bool out_of_range(int order, float got) { return (order == 0) & ((got < LOW) | (got > HIGH)); }

double error(int order, float got, const Exact& all, double x) {
    const double exact = all.of[order];
    if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
    if (out_of_range(order, got)) return INFINITY;
    if (isinf(got) && fabs(exact) >= overflow) {
        const bool as_at_zero = x == 0 && exact_at(0).of[order] == got;  // a formula may read -0 as 0
        return (got > 0) == (exact > 0) || as_at_zero ? 0 : INFINITY;
    }
    if (fabs(exact) >= 2 * overflow) return INFINITY;
    return fabs((isinf(got) ? copysign(overflow, got) : got) - exact) / unit(order, exact, all.of[order + 1], x);
}

struct Run {
    const float *x, *got[2];
    int size;
    Worst* worst;

    Run part(int start, int count) const { return {x + start, {got[0] + start, got[1] + start}, count, worst}; }

    void judge(int i) const {
        const Exact exact = exact_at(x[i]);
        for (int order = 0; order < 2; order++)
            if (double found = error(order, got[order][i], exact, x[i]); !(found <= worst[order].error))
                worst[order] = {found, x[i]};
    }

    // Estimated errors up to this cannot change the verdict, nor the worst error beyond the resolution.
    double harmless(int order) const {
        const double so_far = worst[order].error, bound = bounds[order];
        return so_far > bound ? so_far + resolution : smaller(so_far + resolution, bound - 2 * resolution);
    }

    template <class Test>
    void judge_suspects(int order, Test cleared) const {
        if (isinf(worst[order].error)) return;
        int suspects = 0;
        for (int i = 0; i < size; ++i) suspects += !cleared(i) | out_of_range(order, got[order][i]);
        for (int i = 0; suspects && i < size; ++i)
            if (!cleared(i) || out_of_range(order, got[order][i])) judge(i);
    }
};

// Chebyshev's nodes as shares of a run. A cubic through the even ones strays most at the odd ones.
constexpr int nodes = 7;
constexpr double shares[nodes] = {0, 0.0669873, 0.25, 0.5, 0.75, 0.9330127, 1};

// Screens one order against a cubic through libm's values, or says that no cubic is good enough here.
bool screen_by_cubic(const Run& run, int order, const Exact (&exact)[nodes]) {
    const float* got = run.got[order];
    const auto at = [&](int node) { return exact[node].of[order]; };
    const auto everywhere = [&](auto holds) {
        int count = 0;
        for (int node = 0; node < nodes; ++node) count += holds(at(node));
        return count == nodes;
    };
    if (everywhere([](double y) { return isnan(y); }))
        return run.judge_suspects(order, [=](int i) { return got[i] != got[i]; }), true;
    const float ends[] = {-INFINITY, INFINITY};
    for (float end : ends)
        if (everywhere([=](double y) { return copysign(1, end) * y >= overflow; }))
            return run.judge_suspects(order, [=](int i) { return got[i] == end; }), true;
    if (!everywhere([](double y) { return fabs(y) < overflow; })) return false;

    // The least size at a node, less the whole spread, is below the size anywhere between nodes.
    const auto least = [&](int of) {
        double low = INFINITY, high = -INFINITY;
        for (const Exact& point : exact) low = smaller(point.of[of], low), high = larger(point.of[of], high);
        return larger(smaller(fabs(low), fabs(high)) - (high - low), 0);
    };
    const double least_unit = unit(order, least(order), least(order + 1), run.x[0]);

    double newton[4] = {at(0), at(2), at(4), at(6)};
    for (int level = 1; level < 4; ++level)
        for (int k = 3; k >= level; --k)
            newton[k] = (newton[k] - newton[k - 1]) / (shares[2 * k] - shares[2 * (k - level)]);
    const auto cubic = [=](double t) {
        return newton[0] + t * (newton[1] + (t - shares[2]) * (newton[2] + (t - shares[4]) * newton[3]));
    };
    for (int node = 1; node < nodes; node += 2)
        if (!(fabs(cubic(shares[node]) - at(node)) <= least_unit * resolution / 2)) return false;

    const double allowed = run.harmless(order) * least_unit, share = 1.0 / (run.size - 1);
    run.judge_suspects(order, [=](int i) { return fabs(got[i] - cubic(i * share)) <= allowed; });
    return true;
}

// Halves the run until cubics fit, which closes in on kinks, poles and the edges of a domain.
void sweep_smooth(const Run& run) {
    if (run.size < shortest) {
        for (int i = 0; i < run.size; ++i) run.judge(i);
        return;
    }
    const double first = run.x[0], width = run.x[run.size - 1] - first;
    Exact exact[nodes];
    for (int node = 0; node < nodes; ++node) exact[node] = exact_at(first + shares[node] * width);
    if (screen_by_cubic(run, 0, exact) && screen_by_cubic(run, 1, exact)) return;
    sweep_smooth(run.part(0, run.size / 2));
    sweep_smooth(run.part(run.size / 2, run.size / 2));
}

// Sines come from libm's by the addition theorem, within 2^-50. That is too coarse only beside a root.
void sweep_ripples(const Run& run) {
    static double tabled_step, sines[longest], cosines[longest];
    const float* x = run.x;
    if (const double step = double{x[1]} - x[0]; step != tabled_step) {
        for (int i = 0; i < longest; ++i) sines[i] = sin(i * step), cosines[i] = cos(i * step);
        tabled_step = step;
    }
    const double s0 = sin(double{x[0]}), c0 = cos(double{x[0]});
    const auto screen = [&](int order) __attribute__((always_inline)) {
        const float* got = run.got[order];
        const double harmless = run.harmless(order);
        run.judge_suspects(order, [=](int i) {
            const double s = s0 * cosines[i] + c0 * sines[i], c = c0 * cosines[i] - s0 * sines[i];
            const Exact exact = spelled(x[i], s, c);
            const double allowed = harmless * unit(order, exact.of[order], exact.of[order + 1], x[i]);
            return (fabs(s * c) > 0x1p-15) & (fabs(got[i] - exact.of[order]) <= allowed);
        });
    };
    screen(0);
    screen(1);
}

}  // namespace

// `size` is a multiple of `longest`, and so are the bits of x[0].
extern "C" void compare(const float* x, const float* value, const float* slope, int size, Worst* worst) {
    for (int start = 0; start < size; start += longest) {
        const Run run = Run{x, {value, slope}, size, worst}.part(start, longest);
        if (!isfinite(run.x[0]))  // an infinity, and then NaNs
            for (int order = 0; order < 2; order++)
                run.judge_suspects(order, [&](int i) { return isnan(run.x[i]) && isnan(run.got[order][i]); });
        else if (RIPPLES && fabs(run.x[0]) >= RIPPLES_FROM)
            sweep_ripples(run);
        else
            sweep_smooth(run);
    }
}
