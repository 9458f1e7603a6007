"""The first tier of a float32 kernel that works in float64, under the coarse bound."""

import random
from math import acos, cos, exp, sin

import numpy as np
import pytest
from fuzz import duals, several

import kgen
from kgen.certify.contract import Contract
from kgen.ir.dtypes import FLOAT32
from kgen.ir.evaluate import evaluate
from kgen.passes.guard.attempts import Attempts, Task
from kgen.symbolic.spellings import Spellings
from kgen.targets.machine import Machine


def coarsely(f, by, columns, units=64, as_written=True):
    """The results, and where the checks vouch for them."""
    request = f.request(dtype=FLOAT32, target="avx512")
    m, names = Machine(FLOAT32, request.target), [f.operands[i] for i in by]
    spellings = Spellings.of(request.formulas[0], names, (), FLOAT32, units < 32)
    contract = Contract(FLOAT32, len(by), units=units, several=True)
    attempt = Attempts([Task(spellings.unrepaired() if as_written else spellings, contract)], m, {}).coarsely(
        0
    )
    points = dict(zip(f.operands, columns, strict=True))
    with np.errstate(all="ignore"):
        results = evaluate([attempt.value, attempt.is_sure(m)], points, m.target)
    return [np.broadcast_to(each, len(columns[0])) for each in results]


def misses(seed):
    text, by, units = several.formula(random.Random(seed)), (0,) * (seed % 2), 4 if seed % 3 == 0 else 64
    f, reference = kgen.activation(eval(text, {"m": several.WORDS})), eval(text, {"m": duals.M})
    columns = several.inputs(len(f.operands), "float32", 100, np.random.default_rng(seed))
    values, sure = coarsely(f, by, columns, units, as_written=seed % 5 < 3)
    bound, found = units * 2 ** len(by), []
    for got, *point in zip(values[sure], *(column[sure] for column in columns), strict=True):
        is_off = (duals.error(reference, point, by, got) or 0) > bound
        if is_off and not duals.is_beside_a_jump(reference, point, by, got, bound):
            found.append((text, by, point, got))
    return found, sure.sum()


def test_what_passes_is_right():
    found, passed = zip(*map(misses, range(40)), strict=True)
    assert not any(found) and sum(passed) > 1000


@pytest.mark.parametrize(
    ("formula", "everyday", "cancelling"),
    [
        (lambda a, b, t: (exp(-a * t) - exp(-b * t)) / (b - a), (0.5, 2, 3), (0.5, 0.5000001, 1e-6)),
        (lambda a, b, t: acos(sin(a) * sin(b) + cos(a) * cos(b) * cos(t)), (0.5, 1, 2), (0.5, 0.5, 1e-7)),
    ],
)
@pytest.mark.parametrize("by", [(), (0,)])
def test_the_textbook_spelling_passes_until_it_cancels(formula, everyday, cancelling, by):
    columns = np.float32([everyday, cancelling]).T
    assert coarsely(kgen.activation(formula), by, columns)[1].tolist() == [True, False]
