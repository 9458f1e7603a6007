"""Log-likelihoods summed over a million points beside JAX, and an ODE's right-hand side beside Numba."""

import sys
import time
from math import erfc, exp, lgamma, log, pi, sqrt
from typing import NamedTuple

import numpy as np
from harness import Table, checked, micro, options, prepare, race
from heart_cell import RESTING, heart_cell

import kgen

POINTS, CELLS = 1_000_000, 4096
TARGET = 2  # times JAX


# kgen gets each density as a textbook gives it.


def student_t(x, mu, sigma, nu):
    scale = lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(sqrt(nu * pi) * sigma)
    return scale + log((1 + ((x - mu) / sigma) ** 2 / nu) ** (-(nu + 1) / 2))


def censored_weibull(t, seen, k, scale):
    survival = exp(-((t / scale) ** k))
    density = k / scale * (t / scale) ** (k - 1) * survival
    return seen * log(density) + (1 - seen) * log(survival)


def normal(x, mu, sigma):
    return exp(-(((x - mu) / sigma) ** 2) / 2) / (sigma * sqrt(2 * pi))


def skew_normal(x, mu, sigma, alpha):
    return log(2 * normal(x, mu, sigma) * erfc(-alpha * (x - mu) / sigma / sqrt(2)) / 2)


def mixture(x, weight, mu1, sigma1, mu2, sigma2):
    return log(weight * normal(x, mu1, sigma1) + (1 - weight) * normal(x, mu2, sigma2))


def stabilized():
    """JAX gets the forms that a careful user would write by hand."""
    import jax.numpy as jnp
    from jax.scipy.special import gammaln, log_ndtr

    def log_normal(x, mu, sigma):
        return -(((x - mu) / sigma) ** 2) / 2 - jnp.log(sigma) - log(2 * pi) / 2

    def student_t(x, mu, sigma, nu):
        scale = gammaln((nu + 1) / 2) - gammaln(nu / 2) - jnp.log(nu * pi) / 2 - jnp.log(sigma)
        return scale - (nu + 1) / 2 * jnp.log1p(((x - mu) / sigma) ** 2 / nu)

    def censored_weibull(t, seen, k, scale):
        z = jnp.log(t) - jnp.log(scale)
        return seen * (jnp.log(k / scale) + (k - 1) * z) - jnp.exp(k * z)

    def skew_normal(x, mu, sigma, alpha):
        return log(2) + log_normal(x, mu, sigma) + log_ndtr(alpha * (x - mu) / sigma)

    def mixture(x, weight, mu1, sigma1, mu2, sigma2):
        first, second = log_normal(x, mu1, sigma1), log_normal(x, mu2, sigma2)
        return jnp.logaddexp(jnp.log(weight) + first, jnp.log1p(-weight) + second)

    return {form.__name__: form for form in (student_t, censored_weibull, skew_normal, mixture)}


class Model(NamedTuple):
    formula: object
    data: tuple
    parameters: dict


def models():
    rng = np.random.default_rng(0)
    lives, visits = 3 * rng.weibull(1.5, POINTS), rng.uniform(1, 8, POINTS)
    z, other = rng.normal(size=(2, POINTS))
    either = np.where(rng.random(POINTS) < 0.3, z - 2, 1.5 * z + 3)
    return [
        Model(student_t, (1 + 2 * rng.standard_t(4, POINTS),), {"mu": 0.9, "sigma": 2.1, "nu": 4.5}),
        Model(
            censored_weibull, (np.minimum(lives, visits), 1.0 * (lives < visits)), {"k": 1.4, "scale": 3.2}
        ),
        Model(
            skew_normal, (1 + 2 * (0.95 * abs(z) + 0.31 * other),), {"mu": 0.9, "sigma": 2.1, "alpha": 2.8}
        ),
        Model(mixture, (either,), {"weight": 0.35, "mu1": -1.8, "sigma1": 1.1, "mu2": 2.9, "sigma2": 1.4}),
    ]


def contenders(model, form):
    """For the value, the gradient and the Hessian: kgen's call, and JAX's ways of getting the same."""
    import jax

    f, point = kgen.activation(model.formula), np.array([*model.parameters.values()])
    objective, resident = f.objective(*model.parameters), [*map(jax.numpy.asarray, (point, *model.data))]

    def total(parameters, *data):
        return form(*data, *parameters).sum()

    def timed(function):
        compiled = jax.jit(function)
        return lambda: jax.block_until_ready(compiled(*resident))

    def forward_mode(*operands):
        return total(*operands), jax.jacfwd(total)(*operands)

    yield "value", lambda: f.sum(*model.data, *point), [timed(total)]
    gradients = jax.value_and_grad(total), forward_mode
    yield "value and gradient", lambda: objective(point, *model.data), [*map(timed, gradients)]
    hessians = jax.hessian(total), jax.jacfwd(jax.jacfwd(total))
    yield "Hessian", lambda: objective.hessian(point, *model.data), [*map(timed, hessians)]


def likelihoods(chosen):
    import jax

    jax.config.update("jax_enable_x64", True)
    title = f"Log-likelihoods of {POINTS:,} points in float64, us (JAX: the faster of two modes)"
    table, forms, ratios = Table(title, "model", "sum of", "kgen", "JAX", "ratio"), stabilized(), []
    for model in models():
        if (name := model.formula.__name__) not in chosen:
            continue
        for what, ours, theirs in contenders(model, forms[name]):
            want = theirs[0]()
            want = tuple(map(np.asarray, want)) if isinstance(want, tuple) else np.asarray(want)
            times = race(dict(enumerate([checked(f"{name}'s {what}", ours, want, 1e-7), *theirs])), rounds=5)
            own, peer = times.pop(0), min(times.values())
            table.row(name, what, micro(own), micro(peer), f"{peer / own:.2f}")
            ratios.append(peer / own)
    return min(ratios, default=TARGET) >= TARGET


def right_hand_side():
    import numba

    peer = numba.njit(heart_cell, fastmath=False, error_model="numpy")

    @numba.njit
    def peer_on_many(t, y):
        dy = np.empty_like(y)
        for cell in range(y.shape[0]):
            dy[cell] = peer(t, y[cell])
        return dy

    f = kgen.activation(heart_cell, sizes={"y": 19})
    by_cell = RESTING * np.random.default_rng(0).uniform(0.9, 1, (CELLS, 19))
    by_state = np.ascontiguousarray(by_cell.T)
    cases = [
        ("1", lambda: f(0.0, RESTING), lambda: peer(0.0, RESTING)),
        (f"{CELLS:,}", lambda: f(0.0, by_state), lambda: peer_on_many(0.0, by_cell)),
    ]
    title = "One call of a 19-state right-hand side in float64, us"
    table, ratios = Table(title, "cells", "kgen", "Numba", "ratio", "kgen's first call, s"), []
    for cells, ours, theirs in cases:
        start = time.perf_counter()
        ours()
        first = time.perf_counter() - start
        own, other = race({0: checked("heart_cell", ours, theirs().T, 1e-9), 1: theirs}).values()
        table.row(cells, micro(own), micro(other), f"{other / own:.2f}", f"{first:.1f}")
        ratios.append(other / own)
    return min(ratios) >= 1


def main():
    names = ["student_t", "censored_weibull", "skew_normal", "mixture", "heart_cell"]
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    prepare()
    chosen = ["censored_weibull"] if arguments.quick else arguments.only
    met = [likelihoods(chosen)] if chosen != ["heart_cell"] else []
    met += [right_hand_side()] if "heart_cell" in chosen else []
    return 0 if all(met) else f"The targets are {TARGET} times JAX's speed, and Numba's."


if __name__ == "__main__":
    sys.exit(main())
