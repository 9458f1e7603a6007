"""Formulas of several operands from the literature, as their papers spell them, with everyday inputs.

`m` is a namespace of functions. Each operand has a range, and a parameter has one value for each row.
"""

import math


def learnable(m):
    def smu(x, slope, mu):
        return ((1 + slope) * x + (1 - slope) * x * m.erf(mu * (1 - slope) * x)) / 2

    def barron_loss(x, alpha, scale):
        return (2 - alpha) / alpha * (m.power((x / scale) ** 2 / (2 - alpha) + 1, alpha / 2) - 1)

    x, weight = (-3, 3), (0.5, 2, "parameter")
    return {
        "swish": (lambda x, beta: x / (1 + m.exp(-beta * x)), x, weight),
        "smu": (smu, x, (0.01, 0.3, "parameter"), weight),
        "pelu": (lambda x, a, b: m.where(x > 0, a / b * x, a * (m.exp(x / b) - 1)), x, weight, weight),
        "snake_beta": (lambda x, alpha, beta: x + m.sin(alpha * x) ** 2 / beta, x, weight, weight),
        "erf_act": (lambda x, alpha, beta: x * m.erf(alpha * m.exp(beta * x)), x, weight, weight),
        "pserf": (lambda x, gamma, delta: x * m.erf(gamma * m.log(1 + m.exp(delta * x))), x, weight, weight),
        "barron_loss": (barron_loss, x, (0.2, 1.8, "parameter"), weight),
    }


def scientific(m):
    def bachelier(forward, strike, spread):
        d = (forward - strike) / spread
        cdf, pdf = (1 + m.erf(d / math.sqrt(2))) / 2, m.exp(-d * d / 2) / math.sqrt(2 * math.pi)
        return (forward - strike) * cdf + spread * pdf

    def gompertz_makeham(t, a, b, c):
        return m.log(a * m.exp(b * t) + c) - c * t - a / b * (m.exp(b * t) - 1)

    def brillouin(x, j):
        wide, narrow = (2 * j + 1) / (2 * j), 1 / (2 * j)
        return wide / m.tanh(wide * x) - narrow / m.tanh(narrow * x)

    def frank_copula(u, v, theta):
        return -m.log(1 + (m.exp(-theta * u) - 1) * (m.exp(-theta * v) - 1) / (m.exp(-theta) - 1)) / theta

    def pseudo_voigt(x, width, share):
        u = x / width
        return share / (1 + u * u) + (1 - share) * m.exp(-math.log(2) * u * u)

    def butler_volmer(eta, alpha, t):
        return m.exp(alpha * 11604.5 * eta / t) - m.exp(-(1 - alpha) * 11604.5 * eta / t)

    def van_genuchten(head, alpha, n):
        return m.power(1 + m.power(alpha * head, n), 1 / n - 1)

    def clayton_copula(u, v, theta):
        return m.power(m.power(u, -theta) + m.power(v, -theta) - 1, -1 / theta)

    unit, scale = (0.02, 0.98), (0.5, 2, "parameter")
    return {
        "morse": (lambda r, depth, a: depth * (1 - m.exp(-a * (r - 1))) ** 2, (0.5, 4), scale, scale),
        "lennard_jones": (
            lambda r, e, s: 4 * e * ((s / r) ** 12 - (s / r) ** 6),
            (0.9, 3),
            scale,
            (0.9, 1.1),
        ),
        "pseudo_voigt": (pseudo_voigt, (-5, 5), scale, (*unit, "parameter")),
        "gompertz_makeham": (
            gompertz_makeham,
            (0, 90),
            *[(a, 3 * a, "parameter") for a in (3e-5, 0.04, 1e-3)],
        ),
        "butler_volmer": (butler_volmer, (-0.3, 0.3), (0.3, 0.7, "parameter"), (280, 350)),
        "log_mean": (lambda a, b: (a - b) / (m.log(a) - m.log(b)), (5, 80), (5, 80)),
        "brillouin": (brillouin, (0.05, 6), (0.5, 3.5, "parameter")),
        "oscillator": (lambda t, decay, omega: m.exp(-decay * t) * m.cos(omega * t), (0, 10), scale, (5, 50)),
        "bachelier": (bachelier, (90, 110), (90, 110), (3, 15)),
        "frank_copula": (frank_copula, unit, unit, (0.5, 8, "parameter")),
        "clayton_copula": (clayton_copula, unit, unit, (0.5, 4, "parameter")),
        "van_genuchten": (van_genuchten, (1, 1000), (0.005, 0.1, "parameter"), (1.1, 3, "parameter")),
        "true_anomaly": (
            lambda angle, e: 2 * m.atan(m.sqrt((1 + e) / (1 - e)) * m.tan(angle / 2)),
            (-3, 3),
            unit,
        ),
    }
