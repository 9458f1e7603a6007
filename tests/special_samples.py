"""Inputs and exact answers for the special functions."""

from functools import cache
from typing import NamedTuple

import numpy as np
from flint import arb

from kgen.functions import special
from kgen.numerics.balls import precision

SKIPPED_ORDERS = {*special.POLYGAMMAS[3:]} - {special.polygamma(7), special.polygamma(32)}
RECORDS = [
    record for record in special.RECORDS.values() if record.arity == 1 and record not in SKIPPED_ORDERS
]
FLOORS = {32: 2.0**-110, 64: 2.0**-1000}
# Roots, extrema and the places where expansions change course.
LANDMARKS = [0.125, 0.3678794, 0.5, 0.8935770, 1, 1.4616321, 1.8411838, 2, 2.4048256, 2.6107209, 3.8317060, 4]


def inputs(dtype, count):
    """Shuffled, of both signs and every size."""
    rng = np.random.default_rng(0)
    sizes = [
        *(rng.uniform(0, reach, count) for reach in (1, 4, 12, 40, 200)),
        2 ** rng.uniform(-30, 45, count),
        2 ** rng.uniform(-dtype.bias - dtype.fraction_bits, dtype.bias + 1, count // 2),
        1 - 2 ** rng.uniform(-dtype.fraction_bits, 0, count // 2),
        rng.choice(LANDMARKS, count) * (1 + rng.normal(size=count) * 2 ** rng.uniform(-24, -2, count)),
    ]
    x = np.concatenate(sizes)
    return rng.permutation(x * rng.choice([-1, 1, 1], len(x))).astype(dtype.numpy)


class Samples(NamedTuple):
    """The exact value is `high + low`, or NaN where there is none. `change` is |x f'(x)|."""

    x: np.ndarray
    high: np.ndarray
    low: np.ndarray
    change: np.ndarray

    def error(self, got):
        with np.errstate(all="ignore"):
            error = np.nan_to_num(abs((got - self.high) - self.low), nan=np.inf)
            return np.where(
                np.isnan(self.high) | (np.isinf(got) & (got == self.high.astype(got.dtype))), 0, error
            )

    def units(self, got):
        with np.errstate(all="ignore"):
            ulp = np.spacing(abs(self.high.astype(got.dtype)))
            drift = self.change * (np.spacing(abs(self.x)).astype(float) / abs(self.x))
            return self.error(got) / np.fmax(np.fmax(ulp, drift), FLOORS[8 * got.itemsize])


def _exact(record, x):
    for bits in (192, 1400):
        with precision(bits):
            value, moved = record.exact(arb(x)), record.exact(arb(x) * (1 + arb(2) ** -70))
            if value.rel_accuracy_bits() > 100 or abs(value) < 2.0**-1074:
                return float(value), float(value - float(value)), abs(float((moved - value) * 2**70))
    return np.nan, np.nan, np.nan


@cache
def samples(record, dtype, count=40):
    x = inputs(dtype, count)
    return Samples(x, *np.array([_exact(record, each) for each in x.tolist()]).T)
