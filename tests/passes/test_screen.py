"""The hot loop's screen passes no lane that the checks themselves would fail."""

import random

import numpy as np
import pytest
from fuzz import several

import kgen
from kgen.certify.contract import Contract
from kgen.ir.dtypes import DTYPES
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.passes.guard.attempts import Attempts, Task
from kgen.passes.guard.estimate import Excuses
from kgen.passes.guard.screen import screen
from kgen.symbolic.spellings import Spellings
from kgen.targets.machine import Machine
from kgen.targets.records import AVX512


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_the_screen_implies_the_checks(dtype):
    m, passed, failed = Machine(dtype, AVX512), 0, 0
    for seed in range(25):
        f = kgen.activation(eval(several.formula(random.Random(seed)), {"m": several.WORDS}))
        (formula,), names = f.request(dtype=dtype).formulas, ("x",) * (seed % 2)
        task = Task(Spellings.of(formula, names, (), dtype, False), Contract(dtype, len(names), several=True))
        attempt = Attempts([task], m, {}).quick(0)
        with np.errstate(all="ignore"):
            columns = several.inputs(len(f.operands), dtype.name, 4000, np.random.default_rng(seed))
            columns[0][::50], columns[1][::51] = np.nan, np.inf
            masks = [
                screen(attempt.checks, attempt.rules, each, "x", set(walk([attempt.value])))
                for each in map(Excuses, range(8))
            ]
            points = dict(zip(f.operands, columns, strict=True))
            sure, *screened = evaluate([attempt.is_sure(m), *masks], points, AVX512)
        assert not any((each & ~sure).any() for each in screened), seed
        passed, failed = passed + np.sum(screened[0]), failed + np.sum(~sure)
    assert min(passed, failed) > 10_000
