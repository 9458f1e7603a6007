"""A function of one variable, sampled exactly over all floats, against which candidates are measured."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from kgen.certify import sampling
from kgen.certify.contract import Contract, beside_multiple_root, ulp
from kgen.certify.reference import Reference, Samples
from kgen.ir.dtypes import Floats
from kgen.ir.evaluate import evaluate
from kgen.ir.graph import walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range, analyse
from kgen.numerics import limits
from kgen.plan.widen import step_by_step
from kgen.search.clamps import with_clamps
from kgen.search.landmarks import X, find_landmarks, range_edges
from kgen.symbolic.conditionals import specialize, undefined
from kgen.symbolic.identities import for_reference
from kgen.symbolic.stabilize import stabilize
from kgen.targets.machine import Machine

Span: TypeAlias = tuple[float, float]

EVERYWHERE = slice(None)
_MOST_ADDED = 600
_MOST_REVISITED = 100
_MOST_CRESTS, _HALVINGS = 80, 15
_PLATEAU = 8  # equal samples in a row


@dataclass(frozen=True)
class Form:
    """One way to compute the function, over some of its inputs."""

    build: Callable[[Node], Node]  # from the kernel node of the argument to that of the result
    notes: tuple[str, ...]


class Survey:
    """`x` runs from -inf to inf, and `samples` holds the exact values there."""

    def __init__(
        self, formula: Node, m: Machine, contract: Contract, seed: int = 0, density: float = 1
    ) -> None:
        self.formula, self.m, self.contract = formula, m, contract
        self.reference = Reference(for_reference(formula), undefined(formula))
        # A bounded function must stay in range. Its derivatives need not.
        self.bounds = analyse([formula])[formula] if contract.order == 0 else Range()
        self.input = var("x", m.dtype)
        grid = sampling.line(m.dtype, seed, density)
        self.landmarks = find_landmarks(formula, self.reference.undefined, grid, m.dtype)
        self.corners = [mark.nearest for mark in self.landmarks if mark.corner]
        near = [sampling.around(mark.nearest, m.dtype, seed) for mark in self.landmarks if mark.nearest]
        finite = sampling.rounded(np.concatenate([grid, range_edges(formula, grid, m), *near]), m.dtype)
        finite, samples = self._with_extrema(*self._thickened(finite, self.exact(finite)))
        self.x = np.concatenate([[-math.inf], finite, [math.inf]])
        self.samples = Samples.unknown(len(self.x))
        self.samples[1:-1] = samples
        self._continue_plateaus()
        self.probes, self._probe_samples = self._with_neighbours(EVERYWHERE, 512 // m.dtype.bits)
        for index in (0, len(self.x) - 1, *(self.index(mark.nearest) for mark in self.landmarks)):
            self._settle(index)

    def curve(self, points: list[Any]) -> list[Any]:
        return self.reference.at({"x": points})

    def exact(self, x: Floats) -> Samples:
        return self.reference.sample({"x": x}, self.contract)

    def index(self, point: float) -> int:
        """That of the first sample which is not below `point`."""
        return int(np.searchsorted(self.x, point))

    def within(self, low: float, high: float) -> slice:
        return slice(self.index(low), int(np.searchsorted(self.x, high, "right")))

    def as_written(self, low: float = -math.inf, high: float = math.inf) -> Form:
        """The formula step by step, without what inputs from `low` to `high` do not need."""
        least = self.m.dtype.tiny * self.m.dtype.epsilon  # an end at 0 is left open, which settles `x == 0`
        assumed = {X: Range(low or least, high or -least)}
        formula = specialize(self.formula, assumed)
        formula = formula if formula is self.formula else stabilize(formula)

        def build(x: Node) -> Node:
            return with_clamps(step_by_step(formula, self.m, {X: x}, assumed)[formula], x, self.m)

        return Form(build, ("computed step by step",))

    def run(self, node: Node, x: Floats) -> Any:
        (got,) = evaluate([node], {"x": x.ravel()}, self.m.target)
        return np.broadcast_to(got, x.size).reshape(x.shape)

    def errors(self, form: Form, where: slice = EVERYWHERE) -> Floats:
        """The worst error at, and just beside, each sample."""
        got = self.run(form.build(self.input), self.probes[where])
        worst: Floats = self.errors_of(got, where).max(axis=1)
        return worst

    def closer_errors(self, form: Form, where: slice) -> Floats:
        """With a longer look at the near misses. The worst sum of many roundings is a rare one."""
        errors, goal = self.errors(form, where), self.contract.goal
        (near,) = np.nonzero((errors > goal / 2) & (errors <= goal))
        near = near[np.argsort(-errors[near], kind="stable")[:_MOST_REVISITED]]
        if near.size:
            probes, samples = self._with_neighbours(near + where.start, 256)
            closer = samples.errors(self.run(form.build(self.input), probes)).max(axis=1)
            errors[near] = np.maximum(errors[near], closer)
        return errors

    def errors_of(self, got: Any, where: slice = EVERYWHERE) -> Floats:
        return self._probe_samples[where].errors(got)

    def excused(self, errors: Floats, where: slice = EVERYWHERE) -> Floats:
        """The errors with the allowance for the multiple roots of a periodic formula."""
        samples, x = self.samples[where], self.x[where]
        flat = beside_multiple_root(x, samples.value, samples.drift / ulp(x, self.m.dtype))
        lenient = np.fmin(errors, errors * samples.unit / self.m.dtype.epsilon)
        return np.where(flat & self.reference.periodic, lenient, errors)

    def passes(self, form: Form, where: slice = EVERYWHERE) -> bool:
        return bool(self.errors(form, where).max() <= self.contract.goal)

    def _thickened(self, x: Floats, samples: Samples) -> tuple[Floats, Samples]:
        """Add samples where they are thin and the formula as written is in doubt."""
        errors = samples.errors(self.run(self.as_written().build(self.input), x))
        doubtful = np.convolve(errors > 0.4 * self.contract.bound, np.ones(4))[2:-2] > 0
        ratios = x[1:] / x[:-1]
        (gaps,) = np.nonzero(doubtful & (ratios > 0) & (np.abs(ratios - 1) > 0.08))
        steps = min(_MOST_ADDED // max(len(gaps), 1), 8) + 2
        added = sampling.rounded(sampling.between(x[gaps], x[gaps + 1], steps)[:, 1:-1].ravel(), self.m.dtype)
        return self._merged(x, samples, added)

    def _with_extrema(self, x: Floats, samples: Samples) -> tuple[Floats, Samples]:
        """Add the crests of a wave. The unit shrinks there, over so few inputs that samples pass them by."""
        if not self.reference.periodic:
            return x, samples
        rising, sizeable = samples.drift > 0, samples.known & (np.abs(samples.value) > self.contract.floor)
        (turns,) = np.nonzero(
            (rising[1:] != rising[:-1]) & sizeable[1:] & sizeable[:-1] & (np.abs(x[1:]) < 2**12)
        )
        turns = turns[:: len(turns) // _MOST_CRESTS + 1]
        low, high, found = x[turns], x[turns + 1], []
        for _ in range(_HALVINGS):
            found.append(middle := ((low + high) / 2).astype(self.m.dtype.numpy).astype(np.float64))
            before = (self.exact(middle).drift > 0) == rising[turns]
            low, high = np.where(before, middle, low), np.where(before, high, middle)
        return self._merged(x, samples, np.concatenate(found[2::3]))

    def _merged(self, x: Floats, samples: Samples, added: Floats) -> tuple[Floats, Samples]:
        both = Samples.unknown(len(x) + len(added))
        both[: len(x)], both[len(x) :] = samples, self.exact(added)
        merged, order = np.unique(np.concatenate([x, added]), return_index=True)
        return merged, both[order]

    def _continue_plateaus(self) -> None:
        """Where the reference gives out on a plateau, and the formula gives NaN, demand the plateau."""
        (known,) = np.nonzero(self.samples.known)
        if self.reference.periodic or len(known) < _PLATEAU:
            return
        for last, beyond in (
            (known[:_PLATEAU], slice(0, known[0])),
            (known[-_PLATEAU:], slice(known[-1] + 1, None)),
        ):
            levels = self.samples.value[last].astype(self.m.dtype.numpy)
            if (levels == levels[0]).all() and len(self.x[beyond]) > 1:
                lost = np.isnan(self.run(self.as_written().build(self.input), self.x[beyond]))
                self.samples[np.arange(len(self.x))[beyond][lost]] = self.samples[last[:1]]

    def _with_neighbours(self, rows: Any, count: int) -> tuple[Floats, Samples]:
        """Samples and the floats after them. Where the function is straight they need no exact values of
        their own, and so show many more rounding errors at little cost."""
        dtype, x, samples = self.m.dtype, self.x[rows], self.samples[rows]
        spacing, room = ulp(x, dtype), np.append(np.diff(self.x), 0)[rows] / 4
        pending = (np.abs(x) < dtype.max / 2) & (x != 0) & np.isfinite(samples.value + samples.unit)
        pending &= not self.reference.stepping
        # Adjacent floats round alike in a step such as x + 40, so they are spread out where that is possible.
        reach = np.minimum(room / 2, np.maximum(np.abs(x), 1) * math.sqrt(dtype.epsilon) / 4)
        strides = np.zeros(len(x))
        for stride in (np.floor(reach / spacing / count / 2) * 2 + 1, np.ones(len(x))):
            far = stride * (count - 1)
            usable = pending & (room > far * spacing) & (ulp(x + far * spacing, dtype) == spacing)
            last = Samples.unknown(len(x))
            last[usable] = self.reference.sample(
                {"x": (x + far * spacing)[usable]}, self.contract, drifts=False
            )
            bend = (last.value - samples.value) + (last.excess - samples.excess) - samples.drift * far
            straight = last.known & (np.abs(bend) < samples.unit / 16)
            straight &= (stride == 1) | (ulp(last.value, dtype) == ulp(samples.value, dtype))
            strides[straight], pending = stride[straight], pending & ~straight
        offsets = strides[:, None] * np.arange(count)
        moved = np.where(offsets > 0, samples.drift[:, None] * offsets, 0)
        wide = samples[np.repeat(np.arange(len(x))[:, None], count, axis=1)]
        return x[:, None] + spacing[:, None] * offsets, replace(wide, excess=wide.excess + moved)

    def _settle(self, index: int) -> None:
        """At an infinity or a 0/0, demand the limit. At a corner, do not take the jump for a slope."""
        point, sample = float(self.x[index]), self.samples[index : index + 1]
        if sample.known[0] and math.isinf(point):
            return
        if sample.known[0]:
            beside = max(
                *self.samples.unit[[index - 1, index + 1]],
                *self.contract.unit(sample.value, 0 * sample.drift),
            )
            sample.unit[:] = min(sample.unit[0], 4 * beside)
        elif (value := self._limit(point)) is not None:
            sample.value[:], sample.excess[:] = self.m.dtype.round(value), 0
            exactly = self.m.dtype.tiny * self.m.dtype.epsilon
            sample.unit[:] = exactly if math.isinf(point) else self.contract.unit(sample.value, sample.excess)
        self.probes[index] = point
        self._probe_samples[index] = sample

    def _limit(self, point: float) -> float | None:
        written = float(self.run(self.as_written().build(self.input), np.array([point]))[0])
        asks = any(
            node.op is Op.CONST and node.value in (-math.inf, math.inf) for node in walk([self.formula])
        )
        if asks and not math.isnan(written):  # a formula that tests for infinity has said what it wants there
            return written
        if math.isinf(point):
            found = limits.limit(self.curve, point, int(math.copysign(1, point)))
            return math.nan if found is None and self.reference.periodic else found
        sides = {limits.limit(self.curve, point, side) for side in (-1, 1)} - {None}
        if sides == {-math.inf, math.inf}:
            return written if math.isinf(written) else math.inf
        return sides.pop() if len(sides) == 1 else None
