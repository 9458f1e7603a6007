"""Measure compiled kernels against the accuracy contract, on other inputs than the compiler chose them by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from tqdm import tqdm

from kgen.certify.contract import Contract, beside_multiple_root, ulp
from kgen.certify.scatter import count_for, judged, scattered, with_edges
from kgen.ir.domain import declared_ranges
from kgen.ir.dtypes import FLOAT32, FLOAT64, Floats
from kgen.ir.graph import substitute, walk
from kgen.ir.kernel import Request, Verdict
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.passes.parts import LARGEST_PART
from kgen.passes.pipeline import output_name, prepared
from kgen.search.survey import Survey
from kgen.system.floats import default_float_mode
from kgen.targets.machine import Machine

Compiled: TypeAlias = Callable[..., Sequence[Any]]  # from operand arrays to output arrays

_SEED = 1
_CHUNK = 2**16  # floats that stay in the cache
_BLOCK = 2**22  # floats that a thread takes at a time


@dataclass(frozen=True)
class AccuracyReport:
    """The worst error of each output, in the units of the contract."""

    dtype: str
    target: str
    exhaustive: bool
    verdicts: tuple[Verdict, ...]

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    def __str__(self) -> str:
        method = (
            "exhaustive, against the float64 kernel" if self.exhaustive else "sampled, against exact values"
        )
        title = f"{'passed' if self.passed else 'FAILED'}: {self.dtype} on {self.target}, {method}"
        return "\n  ".join([title, *map(str, self.verdicts)])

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
    verdicts = []
    # One at a time, because these are the kernels that calling an activation and its `grad` run.
    for derivative in request.derivatives:
        single = replace(request, derivatives=(derivative,))
        for index, formula in enumerate(request.formulas):
            names = request.names(derivative, index)
            body, contract = prepared(formula, names, request)
            name = output_name(request, names, index)
            if exhaustive:
                error, point, count = _Sweep(single, index, body, contract, run).worst(name, threads)
            else:
                error, point, count = _sample(single, index, body, contract, run(single))
            verdicts.append(Verdict(name, error, contract.bound if contract.promised else None, point, count))
    return AccuracyReport(request.dtype.name, request.target.name, exhaustive, tuple(verdicts))


def _sample(
    request: Request, index: int, body: Node, contract: Contract, compiled: Compiled
) -> tuple[float, tuple[float, ...], int]:
    def results(points: dict[str, Floats]) -> Any:
        shape = next(iter(points.values())).shape
        return compiled(
            *(points.get(name, np.ones(shape)).astype(request.dtype.numpy) for name in request.operands)
        )[index]

    size = len(walk([body]))
    if contract.several or size > LARGEST_PART:
        ranges = declared_ranges(request.formulas[index])
        points = scattered(request.operands, request.dtype, count_for(body, 2_000_000), ranges)
        points = with_edges(points, results, request.dtype)
        errors, _, count = judged(body, contract, points, results(points))
    else:
        name = min(body.variables, default=request.operands[0])
        function = substitute(body, {var(name): var("x")})
        survey = Survey(function, Machine(request.dtype, request.target), contract, _SEED, min(4, 600 / size))
        points = {name: survey.probes}
        errors = np.stack([survey.excused(column) for column in survey.errors_of(results(points)).T], axis=1)
        count = errors.size
    worst = int(errors.argmax())
    point = tuple(float(points[name].flat[worst]) if name in points else 1.0 for name in request.operands)
    return float(errors.flat[worst]), point, count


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
        self.periodic = any(node.op is Op.CALL and node.value.periodic for node in walk([body]))

    def worst(self, name: str, threads: int) -> tuple[float, tuple[float, ...], int]:
        # From 1 upwards: a realistic worst error early on lets most later inputs be dismissed quickly.
        starts = np.roll(np.arange(0, 2**32, _BLOCK), -FLOAT32.encode(1) // _BLOCK).tolist()
        style = "{l_bar}{bar}| {remaining}"
        with ThreadPool(threads) as pool:
            blocks = pool.imap(self._worst_of_block, starts)
            found = list(tqdm(blocks, name, len(starts), leave=False, disable=None, bar_format=style))
        error, where = max(found, key=itemgetter(0))
        return error, (where,), 2**32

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
        if self.periodic:
            unit = np.where(beside_multiple_root(x, exact, slope), np.maximum(unit, FLOAT32.epsilon), unit)
        distance = np.abs(np.clip(got, -FLOAT32.max, FLOAT32.max) - np.clip(exact, -FLOAT32.max, FLOAT32.max))
        errors: Floats = np.where(
            np.isnan(got) & np.isnan(exact), 0, np.nan_to_num(distance / unit, nan=np.inf, posinf=np.inf)
        )
        (missed,) = np.nonzero(errors > contract.bound)
        for side in (-4, 4) if missed.size else ():  # beside a jump, either side will do
            beside = self.exact(x[missed] + side * spacing[missed])
            jumps = (np.abs(beside - exact[missed]) > 1024 * unit[missed]) | (
                np.isnan(beside) != np.isnan(exact[missed])
            )
            errors[missed[jumps & (x[missed] != 0)]] = 0
        return errors
