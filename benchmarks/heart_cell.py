"""A 19-state model of a ventricular heart cell, as an ODE's right-hand side in plain Python.

It has the usual ingredients: gates, Nernst potentials, pumps, buffers and a current with a 0/0. It is here
to be timed, and has not been validated as physiology.
"""

from math import exp, log, sqrt

import numpy as np

# Voltage, four calcium and two other concentrations, and twelve gates.
RESTING = np.array(
    [
        *(-85.23, 1.26e-4, 3.64, 3.6e-4, 0.9073, 8.604, 136.89),
        *(
            0.00621,
            0.4712,
            0.0095,
            0.00172,
            0.7444,
            0.7045,
            3.373e-5,
            0.7888,
            0.9755,
            0.9953,
            0.999998,
            2.42e-8,
        ),
    ]
)
RT_F, FARADAY = 26.7138, 96485.3415  # mV, C/mol
K_O, NA_O, CA_O = 5.4, 140.0, 2.0  # outside the cell, mM
CYTOSOL, RETICULUM, SUBSPACE, CAPACITANCE = 0.016404, 0.001094, 5.468e-5, 0.185


def heart_cell(t, y):
    v, ca, ca_sr, ca_ss, ready, na, k, xr1, xr2, xs, m, h, j, d, f, f2, f_ca, s, r = y
    e_na, e_k, e_ca = RT_F * log(NA_O / na), RT_F * log(K_O / k), 0.5 * RT_F * log(CA_O / ca)
    e_ks = RT_F * log((K_O + 0.03 * NA_O) / (k + 0.03 * na))
    u, drive = v / RT_F, v - e_k

    opening = 0.1 / (1 + exp(0.06 * (drive - 200)))
    closing = (3 * exp(0.0002 * (drive + 100)) + exp(0.1 * (drive - 10))) / (1 + exp(-0.5 * drive))
    i_k = drive * (
        5.405 * opening / (opening + closing)
        + 0.153 * xr1 * xr2
        + 0.294 * r * s
        + 0.0146 / (1 + exp((25 - v) / 5.98))
    ) + 0.392 * xs**2 * (v - e_ks)
    i_na = (14.838 * m**3 * h * j + 0.00029) * (v - e_na)
    w = 2 * (v - 15) / RT_F
    i_cal = 3.98e-5 * d * f * f2 * f_ca * 2 * FARADAY * w * (0.25 * ca_ss * exp(w) - CA_O) / (exp(w) - 1)
    i_ca = 0.000592 * (v - e_ca) + 0.1238 * ca / (ca + 0.0005)
    i_nak = 2.724 * K_O / (K_O + 1) * na / (na + 40) / (1 + 0.1245 * exp(-0.1 * u) + 0.0353 * exp(-u))
    exchange = exp(0.35 * u) * na**3 * CA_O - exp(-0.65 * u) * NA_O**3 * ca * 2.5
    i_naca = 1000 * exchange / ((87.5**3 + NA_O**3) * (1.38 + CA_O) * (1 + 0.1 * exp(-0.65 * u)))

    load = 2.5 - 1.5 / (1 + (1.5 / ca_sr) ** 2)
    release = 0.102 * 0.15 / load * ca_ss**2 * ready / (0.06 + 0.15 / load * ca_ss**2) * (ca_sr - ca_ss)
    uptake, leak = 0.006375 / (1 + (0.00025 / ca) ** 2), 0.00036 * (ca_sr - ca)
    transfer, charge = 0.0038 * (ca_ss - ca), CAPACITANCE / FARADAY

    if v < -40:
        h_rate = 0.057 * exp(-(v + 80) / 6.8) + 2.7 * exp(0.079 * v) + 310000 * exp(0.3485 * v)
        j_rate = (-25428 * exp(0.2444 * v) - 6.948e-6 * exp(-0.04391 * v)) * (v + 37.78) / (
            1 + exp(0.311 * (v + 79.23))
        ) + 0.02424 * exp(-0.01052 * v) / (1 + exp(-0.1378 * (v + 40.14)))
    else:
        h_rate = 0.77 / (0.13 * (1 + exp(-(v + 10.66) / 11.1)))
        j_rate = 0.6 * exp(0.057 * v) / (1 + exp(-0.1 * (v + 32)))
    available = 1 / (1 + exp((v + 71.55) / 7.43)) ** 2
    tau_xr1 = 450 / (1 + exp((-45 - v) / 10)) * 6 / (1 + exp((v + 30) / 11.5))
    tau_xr2 = 3 / (1 + exp((-60 - v) / 20)) * 1.12 / (1 + exp((v - 60) / 20))
    tau_xs = 1400 / sqrt(1 + exp((5 - v) / 6)) / (1 + exp((v - 35) / 15)) + 80
    tau_m = (0.1 / (1 + exp((v + 35) / 5)) + 0.1 / (1 + exp((v - 50) / 200))) / (1 + exp((-60 - v) / 5))
    tau_d = (1.4 / (1 + exp((-35 - v) / 13)) + 0.25) * 1.4 / (1 + exp((v + 5) / 5)) + 1 / (
        1 + exp((50 - v) / 20)
    )
    late = 1 / (1 + exp((v + 30) / 10))
    tau_f = 1102.5 * exp(-((v + 27) ** 2) / 225) + 200 / (1 + exp((13 - v) / 10)) + 180 * late + 20
    tau_f2 = 562 * exp(-((v + 27) ** 2) / 240) + 31 / (1 + exp((25 - v) / 10)) + 80 * late
    tau_s = 85 * exp(-((v + 45) ** 2) / 320) + 5 / (1 + exp((v - 20) / 5)) + 3
    free = 1 / (1 + (ca_ss / 0.05) ** 2)

    dy = np.empty(19)
    dy[0] = -(i_k + i_na + i_cal + i_ca + i_nak + i_naca)
    dy[1] = (
        (leak - uptake) * RETICULUM / CYTOSOL + transfer - (i_ca - 2 * i_naca) * charge / (2 * CYTOSOL)
    ) / (1 + 0.0002 / (ca + 0.001) ** 2)
    dy[2] = (uptake - release - leak) / (1 + 3 / (ca_sr + 0.3) ** 2)
    dy[3] = (release * RETICULUM - transfer * CYTOSOL - i_cal * charge / 2) / (
        SUBSPACE * (1 + 0.0001 / (ca_ss + 0.00025) ** 2)
    )
    dy[4] = 0.005 * (1 - ready) - 0.045 * load * ca_ss * ready
    dy[5] = -(i_na + 3 * i_nak + 3 * i_naca) * charge / CYTOSOL
    dy[6] = -(i_k - 2 * i_nak) * charge / CYTOSOL
    dy[7] = (1 / (1 + exp((-26 - v) / 7)) - xr1) / tau_xr1
    dy[8] = (1 / (1 + exp((v + 88) / 24)) - xr2) / tau_xr2
    dy[9] = (1 / (1 + exp((-5 - v) / 14)) - xs) / tau_xs
    dy[10] = (1 / (1 + exp((-56.86 - v) / 9.03)) ** 2 - m) / tau_m
    dy[11] = (available - h) * h_rate
    dy[12] = (available - j) * j_rate
    dy[13] = (1 / (1 + exp((-8 - v) / 7.5)) - d) / tau_d
    dy[14] = (1 / (1 + exp((v + 20) / 7)) - f) / tau_f
    dy[15] = (0.67 / (1 + exp((v + 35) / 7)) + 0.33 - f2) / tau_f2
    dy[16] = (0.6 * free + 0.4 - f_ca) / (80 * free + 2)
    dy[17] = (1 / (1 + exp((v + 20) / 5)) - s) / tau_s
    dy[18] = (1 / (1 + exp((20 - v) / 6)) - r) / (9.5 * exp(-((v + 40) ** 2) / 1800) + 0.8)
    return dy
