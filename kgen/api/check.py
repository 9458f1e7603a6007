"""Measure compiled kernels against the accuracy contract, and against the formula as it was written."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from tqdm import tqdm

from kgen.certify import sampling
from kgen.certify.as_written import errors_as_written
from kgen.certify.contract import Contract, ulp
from kgen.certify.points import Points
from kgen.certify.scatter import count_for, errors_at, scattered, with_edges
from kgen.functions.markers import in_type
from kgen.ir.domain import declared_ranges
from kgen.ir.dtypes import FLOAT32, FLOAT64, Floats
from kgen.ir.graph import substitute, walk
from kgen.ir.kernel import Request, Verdict
from kgen.ir.node import Node, var
from kgen.passes.parts import LARGEST_PART
from kgen.passes.prepare import output_name, prepared
from kgen.plan.program import X
from kgen.search.landmarks import find_landmarks
from kgen.system.floats import default_float_mode
from kgen.targets.machine import Machine

Compiled: TypeAlias = Callable[..., Sequence[Any]]  # from operand arrays to output arrays

_SEED = 1
_AS_WRITTEN = 500  # inputs that are also judged by the formula as written, which takes more precision
_CHUNK = 2**16  # floats that stay in the cache
_BLOCK = 2**22  # floats that a thread takes at a time


@dataclass(frozen=True)
class AccuracyReport:
    """The worst error of each output, in the units of the contract."""

    dtype: str
    target: str
    exhaustive: bool
    verdicts: tuple[Verdict, ...]
    undecided: int = 0  # inputs whose exact value could not be found. They are in no verdict

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    def __str__(self) -> str:
        method = (
            "exhaustive, against the float64 kernel" if self.exhaustive else "sampled, against exact values"
        )
        title = f"{'passed' if self.passed else 'FAILED'}: {self.dtype} on {self.target}, {method}"
        unjudged = [f"not judged: {self.undecided:,} inputs with no exact value"] * bool(self.undecided)
        return "\n  ".join([title, *map(str, self.verdicts), *unjudged])

    __repr__ = __str__


@default_float_mode()
@np.errstate(all="ignore")
def check(
    request: Request, run: Callable[[Request], Compiled], exhaustive: bool, threads: int = 1
) -> AccuracyReport:
    if exhaustive and (request.dtype is not FLOAT32 or len(request.operands) != 1):
        raise ValueError(
            "An exhaustive check needs float32 and one operand. Bind the others, or leave exhaustive out."
        )
    verdicts, undecided = [], 0
    # One at a time, because these are the kernels that calling an activation and its `grad` run.
    for derivative in request.derivatives:
        single = replace(request, derivatives=(derivative,))
        for index, formula in enumerate(request.formulas):
            names = request.names(derivative, index)
            body, contract = prepared(formula, names, request)
            name = output_name(request, names, index)
            points, errors = _sample(single, index, body, contract, run(single))
            count, worst = int((~np.isnan(errors)).sum()), int(np.nan_to_num(errors, nan=-1).argmax())
            # A check that has judged nothing has not passed.
            error, point = (
                float(errors[worst]) if count else math.inf,
                tuple(float(x[worst]) for x in points.values()),
            )
            undecided += len(errors) - count
            if exhaustive:
                swept = _Sweep(single, index, body, contract, run).worst(name, threads)
                (error, point), count = max(swept, (error, point), key=itemgetter(0)), 2**32
            verdicts.append(Verdict(name, error, contract.bound if contract.promised else None, point, count))
    return AccuracyReport(request.dtype.name, request.target.name, exhaustive, tuple(verdicts), undecided)


def _sample(
    request: Request, index: int, body: Node, contract: Contract, compiled: Compiled
) -> tuple[dict[str, Floats], Floats]:
    """Points, and the errors there. Those are NaN where the exact value could not be found."""

    def results(points: dict[str, Floats]) -> Any:
        return compiled(*(x.astype(request.dtype.numpy) for x in points.values()))[index]

    formula, size = in_type(request.formulas[index], request.dtype), len(walk([body]))
    if contract.several or size > LARGEST_PART:
        points = scattered(
            request.operands, request.dtype, count_for(body, 2_000_000), declared_ranges(formula)
        )
        points = with_edges(points, results, request.dtype)
        errors = errors_at(body, contract, points, results(points))[0]
    else:
        judge = _judge(request, body, contract)
        grid = sampling.line(request.dtype, _SEED, min(8, 800 / size))
        marks = find_landmarks(judge.function, judge.reference.undefined, grid[::8], request.dtype)
        near = [sampling.around(mark.nearest, request.dtype, _SEED) for mark in marks]
        x = np.concatenate(
            [sampling.rounded(np.concatenate([grid, *near]), request.dtype), [-np.inf, np.inf]]
        )
        points = {name: x if name in body.variables else np.ones(len(x)) for name in request.operands}
        samples = judge.samples(x, limits_at=[-math.inf, *(mark.nearest for mark in marks), math.inf])
        errors = judge.reference.judge({"x": x}, samples, results(points), contract)

    finite = np.flatnonzero(np.isfinite(list(points.values())).all(axis=0))
    some = finite[:: len(finite) * max(size // 50, 1) // _AS_WRITTEN + 1]
    there, names = {name: x[some] for name, x in points.items()}, request.names(request.derivatives[0], index)
    written = errors_as_written(formula, names, request.constants, there, results(there), contract)
    errors[some] = np.fmax(errors[some], written)
    return points, errors


def _judge(request: Request, body: Node, contract: Contract) -> Points:
    function = substitute(body, {var(name): X for name in body.variables})
    return Points(function, Machine(request.dtype, request.target), contract)


def _output(compiled: Compiled, index: int) -> Callable[[Any], Any]:
    return lambda x: compiled(x)[index]


class _Sweep:
    """Every float32 through one output, beside the float64 kernel."""

    def __init__(
        self, request: Request, index: int, body: Node, contract: Contract, run: Callable[[Request], Compiled]
    ) -> None:
        wide = replace(request, dtype=FLOAT64, tolerance=None)
        steeper = replace(wide, derivatives=((*request.derivatives[0], *request.operands),))
        self.kernel, self.exact, self.slope = (_output(run(each), index) for each in (request, wide, steeper))
        self.contract = contract
        self.seen = 0.0  # an error that some input has. A race between threads only costs time
        self.judge = _judge(request, body, contract)

    def worst(self, name: str, threads: int) -> tuple[float, tuple[float, ...]]:
        # From 1 upwards: a realistic worst error early on lets most later inputs be dismissed quickly.
        starts = np.roll(np.arange(0, 2**32, _BLOCK), -FLOAT32.encode(1) // _BLOCK).tolist()
        style = "{l_bar}{bar}| {remaining}"
        with ThreadPool(threads) as pool:
            blocks = pool.imap(self._worst_of_block, starts)
            found = list(tqdm(blocks, name, len(starts), leave=False, disable=None, bar_format=style))
        error, where = max(found, key=itemgetter(0))
        return error, (where,)

    @np.errstate(all="ignore")
    def _worst_of_block(self, first: int) -> tuple[float, float]:
        worst, where = 0.0, 0.0
        offsets = np.arange(_CHUNK, dtype=np.uint32)
        for start in range(first, first + _BLOCK, _CHUNK):
            x = (offsets + start).view(np.float32)
            got, exact = self.kernel(x), self.exact(x.astype(np.float64))
            least_unit = np.maximum(np.abs(exact) * 2.0**-24, self.contract.floor)
            cleared = (np.abs(got - exact) < self.seen * least_unit) | (got == exact.astype(np.float32))
            if not cleared.all():
                errors = self._errors(x[~cleared], got[~cleared], exact[~cleared])
                if errors.max() > worst:
                    worst, where = float(errors.max()), float(x[~cleared][errors.argmax()])
                    self.seen = max(self.seen, worst)
        return worst, where

    def _errors(self, narrow: Any, got: Any, exact: Floats) -> Floats:
        contract, x = self.contract, narrow.astype(np.float64)
        if np.isnan(exact).all() and np.isnan(got).all():
            return np.zeros(len(x))
        spacing, slope = ulp(x, FLOAT32), np.abs(np.nan_to_num(self.slope(x)))
        unit = contract.unit(exact, slope * spacing)
        distance = np.abs(np.clip(got, -FLOAT32.max, FLOAT32.max) - np.clip(exact, -FLOAT32.max, FLOAT32.max))
        errors: Floats = np.where(
            np.isnan(got) & np.isnan(exact), 0, np.nan_to_num(distance / unit, nan=np.inf, posinf=np.inf)
        )
        # Exact values have the last word on a miss: it may lie beside a jump. One that stands is enough.
        missed = np.flatnonzero(errors > max(contract.bound, self.seen))
        for some in np.array_split(missed[np.argsort(-errors[missed])], len(missed) // 16 + 1):
            again = self.judge.reference.judge(
                {"x": x[some]}, self.judge.samples(x[some], ()), got[some], contract
            )
            errors[some] = np.where(np.isnan(again), errors[some], again)
            if (errors[some] > contract.bound).any():
                return errors.clip(max=errors[some].max())
        return errors
