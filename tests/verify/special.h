// The special functions that libm lacks, in doubles, by plain methods that share nothing with kgen's.
#include <math.h>

namespace reference {

// From -2^23 downwards every float is a pole, and the sweep need not look between them.
inline bool is_pole(double x) { return x < 0 && (x <= -0x1p23 || x == floor(x)); }
inline double gamma(double x) { return is_pole(x) ? NAN : tgamma(x); }
inline double log_gamma(double x) { return is_pole(x) ? INFINITY : lgamma(x); }

// digamma and its first two derivatives: reflection, recurrence, and the asymptotic series.
inline double psi(int order, double x) {
    if (is_pole(x)) return order == 1 ? INFINITY : NAN;
    if (x < 0) {
        const double c = M_PI / tan(M_PI * (x - nearbyint(x))), steep = c * c + M_PI * M_PI;
        const double mirror = psi(order, 1 - x);
        return order == 0 ? mirror - c : order == 1 ? steep - mirror : mirror - 2 * c * steep;
    }
    double sum = 0;
    for (; x < 16; x += 1) sum += order == 0 ? -1 / x : order == 1 ? 1 / (x * x) : -2 / (x * x * x);
    const double r = 1 / x, bernoulli[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66};
    double power = 1, series = 0;
    for (int k = 1; k <= 5; ++k)
        series += bernoulli[k - 1] * (power *= r * r) * (order == 0 ? 0.5 / k : order == 1 ? 1 : 2 * k + 1);
    return sum + (order == 0 ? log(x) - r / 2 - series : order == 1 ? r * (1 + r / 2 + series) : -r * r * (1 + r + series));
}

// Laplace's continued fraction: erfcx(x) is 1 / (sqrt(pi) (x + this)).
inline double laplace(double x) {
    double rest = 0;
    for (int k = x < 30 ? 40 : 8; k; --k) rest = 0.5 * k / (x + rest);
    return rest;
}
inline double erfcx(double x) { return x < 4 ? exp(x * x) * erfc(x) : M_2_SQRTPI / 2 / (x + laplace(x)); }
inline double erfcx_slope(double x) { return x < 4 ? 2 * x * erfcx(x) - M_2_SQRTPI : -2 * laplace(x) * erfcx(x); }

inline double log_ndtr(double x) {
    return x < 0 ? log(erfcx(-x * M_SQRT1_2) / 2) - x * x / 2 : log1p(-erfc(x * M_SQRT1_2) / 2);
}
inline double log_ndtr_slope(double x) { return M_2_SQRTPI * M_SQRT1_2 / erfcx(-x * M_SQRT1_2); }

template <class Step>
double newton(double y, Step step) {
    for (int i = 0; i < 100; ++i) {
        const double change = step(y);
        y -= change;
        if (!(fabs(change) > 1e-11 * fabs(y))) break;
    }
    return y;
}

// `tail` is 1 - |x|.
inline double erfinv(double x, double tail) {
    if (!(tail > 0)) return tail == 0 ? x * INFINITY : NAN;
    if (tail > 0.5) return newton(x, [=](double y) { return (erf(y) - x) * exp(y * y) / M_2_SQRTPI; });
    const auto step = [=](double y) { return log(tail / erfc(y)) * erfcx(y) / M_2_SQRTPI; };
    return copysign(newton(sqrt(-log(tail)), step), x);
}
inline double ndtri(double p) { return M_SQRT2 * erfinv(2 * p - 1, 2 * fmin(p, 1 - p)); }

inline double lambertw(double x) {
    if (!(x >= -1 / M_E) || x == INFINITY) return x > 0 ? x : NAN;
    if (x > 3) return newton(log(x), [=](double w) { return (w + log(w / x)) * w / (1 + w); });
    return newton(log1p(x), [=](double w) { return (w - x * exp(-w)) / (1 + w); });
}
inline double wrightomega(double u) {
    if (u < 2 || u == INFINITY) return lambertw(exp(u));
    return newton(u, [=](double w) { return (w - u + log(w)) * w / (1 + w); });
}

// Hankel's series in z, less its leading 1.
inline double hankel(int order, double z) {
    double term = 1, sum = 0;
    for (int k = 1; k < 30 && fabs(term) > 1e-17 * fabs(sum); ++k)
        sum += term *= (4 * order * order - (2 * k - 1) * (2 * k - 1)) * z / (8 * k);
    return sum;
}

// I(x) exp(-|x|), and I(x).
inline double ie(int order, double x) {
    const double a = fabs(x), sign = order && x < 0 ? -1 : 1;
    if (a > 20) return sign * (1 + hankel(order, -1 / a)) / sqrt(2 * M_PI * a);
    double term = order ? x / 2 : 1, sum = term;
    for (int k = 1; fabs(term) > 1e-17 * fabs(sum); ++k) sum += term *= x * x / (4 * k * (k + order));
    return sum * exp(-a);
}
inline double i(int order, double x) { return ie(order, fmax(-1e3, fmin(x, 1e3))) * exp(fabs(x)); }
inline double ie_gap(double a) {
    return a > 20 ? (hankel(0, -1 / a) - hankel(1, -1 / a)) / sqrt(2 * M_PI * a) : ie(0, a) - ie(1, a);
}

// K(x) exp(x), by the trapezoidal rule on its integral.
inline double ke(int order, double x) {
    if (!(x > 1e-9)) return x < 0 ? NAN : (order ? 1 / fabs(x) : log(2 / fabs(x)) + psi(0, 1)) * exp(x);
    if (x > 20) return (1 + hankel(order, 1 / x)) * sqrt(M_PI / 2 / x);
    double sum = 0.5;
    for (double t = 0.125, term = 1; term > 1e-17 * sum; t += 0.125) {
        const double stretch = cosh(t);
        sum += term = exp(x * (1 - stretch)) * (order ? stretch : 1);
    }
    return sum / 8;
}
inline double ke_gap(double x) {
    return x > 20 ? (hankel(1, 1 / x) - hankel(0, 1 / x)) * sqrt(M_PI / 2 / x) : ke(1, x) - ke(0, x);
}

// J, or with `second` Y. From 256 on, Hankel's expansion turns the sine and the cosine of x into it.
inline double bessel(int order, bool second, double x, double s, double c) {
    const double a = fabs(x), z = 0.125 / a, mu = 4 * order * order;
    if (second && x < 0) return NAN;
    if (a < 256) return second ? (order ? y1(a) : y0(a)) : order ? j1(x) : j0(x);
    if (a == INFINITY) return 0;
    const double second_term = (mu - 1) * (mu - 9) * z * z / 2, third_term = second_term * (mu - 25) * z / 3;
    const double p = 1 - second_term + third_term * (mu - 49) * z / 4, q = (mu - 1) * z - third_term;
    const double sine = x < 0 ? -s : s, along = order ? sine - c : sine + c, across = order ? -sine - c : sine - c;
    const double wave = second ? p * across + q * along : p * along - q * across;
    return (order && x < 0 ? -wave : wave) / sqrt(M_PI * a);
}

}  // namespace reference
