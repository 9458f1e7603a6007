"""The shortest spelling of an output that keeps the bound in a library, or else the one that misses least."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from kgen.certify.contract import Contract
from kgen.functions.markers import in_type
from kgen.ir.domain import declared_ranges
from kgen.ir.dtypes import FLOAT32, FLOAT64, DType, Floats
from kgen.ir.graph import substitute, walk
from kgen.ir.kernel import Request
from kgen.ir.node import Node, isnan, select, truth, var
from kgen.ir.ops import Op
from kgen.passes.plain import rewrites
from kgen.passes.plain.autograd import COARSE_GRADIENTS, backward, shield, with_slopes
from kgen.passes.plain.exponents import with_exponents_apart
from kgen.passes.plain.judge import SOUND, Exact, Judge
from kgen.passes.plain.libraries import Library
from kgen.passes.plain.patches import patched
from kgen.passes.plain.points import Points, in_space, on_the_line
from kgen.passes.plain.program import Program, silu
from kgen.passes.plain.simulate import simulate
from kgen.passes.plain.spelling import Setting
from kgen.passes.prepare import contract_of, output_name, stabilized
from kgen.plan.program import X
from kgen.symbolic.conditionals import (
    bind,
    causes_of_nan,
    hidden_causes,
    lower_conditionals,
    round_thresholds,
)
from kgen.symbolic.differentiate import attach
from kgen.symbolic.hazards import by_half_angles
from kgen.symbolic.parts import find_parts, gather_parts
from kgen.symbolic.separate import separate
from kgen.symbolic.spellings import Spellings
from kgen.symbolic.stabilize import stabilize

TOLERANCES = {FLOAT32: 2e-5, FLOAT64: 1e-10}  # of max(1, abs(exact)), unless the contract is looser
_PART_UNITS = {FLOAT32: 24, FLOAT64: 2**14}  # for a part, which other operands may scale
_MOST_NODES = 600  # a longer formula is only widened
_MOST_RESCUES = 2
_WIDE_COST = 4  # of a step in float64, for float32; many GPUs are much slower still
_SHORT = 40  # steps that a memory-bound kernel has to spare
_ORDINARY = 2.0**20
_REACHES = (math.inf, 2.0**12, 2.0**4, 0)


@np.errstate(all="ignore")  # spellings overflow and divide by zero as a matter of course
def choose(request: Request, index: int, library: Library, trainable: bool) -> Program:
    """For the request's formula at `index`. Autograd is right on a `trainable` program."""
    program = _chosen(request, index, library, trainable)
    return replace(program, formula=rewrites.with_silu(program.formula)) if library.has(silu) else program


def _chosen(request: Request, index: int, library: Library, trainable: bool) -> Program:
    output = _output(request, index, request.names(request.derivatives[0], index))
    if not output.body.variables or not output.contract.promised:
        setting = Setting(library, request.dtype)
        formula = output.finished(setting.spell(output.body), setting)
        return Program(shield(formula) if trainable else formula, request.dtype)
    if not trainable:
        return output.program(library)
    slopes = {name: _output(request, index, (*output.names, name)) for name in sorted(output.operands)}
    exact = {name: each.exact for name, each in slopes.items() if each.contract.promised}
    best = output.best(library, Judge(output.points, output.exact, exact))
    if not output.misses(best.errors, SOUND).size:
        return Program(shield(best.formula), best.setting.dtype)
    return _with_slopes(output, slopes, library)


@dataclass(frozen=True)
class _Attempt:
    formula: Node
    setting: Setting
    errors: Floats
    weights: Floats
    is_wide: bool
    is_trainable: bool

    @property
    def is_sound(self) -> bool:
        return bool(self.errors.max() <= SOUND)

    @cached_property
    def cost(self) -> int:
        nodes = walk([shield(self.formula) if self.is_trainable else self.formula])
        return sum(bool(node.args) for node in nodes) * (_WIDE_COST if self.is_wide else 1)

    @cached_property
    def rank(self) -> tuple[float, int]:
        """A few misses fewer are not worth many more steps."""
        misses = float(self.weights @ ((self.errors > 1) + (self.errors > SOUND) / 64))
        return misses * math.sqrt(_SHORT + self.cost), self.cost

    @property
    def wrong(self) -> float:
        """The weight of the misses that are numbers, which nothing can notice when it runs."""
        return float(self.weights @ ((self.errors > 1) & (self.errors < math.inf)))


@lru_cache(maxsize=64)
def _output(request: Request, index: int, names: tuple[str, ...]) -> "_Output":
    return _Output(request, index, names)


class _Output:
    """A formula's derivative by `names` in turn."""

    def __init__(self, request: Request, index: int, names: tuple[str, ...]) -> None:
        self.request, self.index, self.names, self.dtype = request, index, names, request.dtype
        self.written = by_half_angles(in_type(request.formulas[index], self.dtype))
        contract = contract_of(self.written, names, request)
        self.contract = replace(contract, tolerance=max(TOLERANCES[self.dtype], contract.tolerance or 0))
        original = attach(bind(self.written, request.constants))
        body = stabilized(self.written, names, request.constants)
        self.operands = original.variables | body.variables
        self.original, self.body = (round_thresholds(each, self.dtype) for each in (original, body))

    @cached_property
    def points(self) -> Points:
        """Derivatives share the value's."""
        return _points(self.original, self.operands, self.dtype)

    @cached_property
    def exact(self) -> Exact:
        value = _output(self.request, self.index, ()).exact if self.names else None
        formula = lower_conditionals(self.body, [self.original, self.body])
        return Exact(formula, self.contract, self.points, value)

    def finished(self, spelt: Node, setting: Setting, is_repaired: bool = False) -> Node:
        """With NaN wherever the formula means it. A repair may have found the limit of a 0/0 in a comparison."""
        formula, hidden = hidden_causes(spelt, self._causes(indeterminate=not is_repaired))
        return select(setting.spell(reduce(or_, hidden, truth(False))), math.nan, formula)

    def _causes(self, indeterminate: bool) -> list[Node]:
        written, own = (causes_of_nan(each, indeterminate) for each in (self.original, self.body))
        return [*map(stabilize, written), *own]

    def program(self, library: Library) -> Program:
        best = self.best(library, Judge(self.points, self.exact))
        return Program(best.formula, best.setting.dtype, self._words(best))

    def best(self, library: Library, judge: Judge) -> _Attempt:
        weights = _weights(self.points)

        def attempt(spelt: Node, setting: Setting, is_repaired: bool = True) -> _Attempt:
            formula = self.finished(spelt, setting, is_repaired)
            errors = judge.errors(formula, setting)
            return _Attempt(
                formula, setting, errors, weights, setting.dtype is not self.dtype, bool(judge.slopes)
            )

        # 1. Most formulas need nothing.
        setting = Setting(library, self.dtype)
        written = [
            attempt(setting.spell(each), setting, False) for each in dict.fromkeys([self._usual, self.body])
        ]
        best = first = min(written, key=lambda each: each.rank)
        # 2. Each setting costs more than the one before.
        for setting in (
            [] if first.is_sound else self._settings(library.onward or library, bool(judge.slopes))
        ):
            attempts = [attempt(each, setting) for each in dict.fromkeys(self._spellings(judge, setting))]
            # 3. Longer ones are built on those: with series, or with one in place of another's NaN.
            for longer in (self._with_series, _rescues, _steps_off):
                if not any(each.is_sound for each in attempts):
                    attempts += [attempt(each, setting) for each in longer(attempts)]
            best = min([best, *attempts], key=lambda each: each.rank)
            if best.is_sound and (best.is_wide or best.cost <= _WIDE_COST * first.cost + _SHORT):
                break
        return best

    def _settings(self, library: Library, trainable: bool) -> Iterator[Setting]:
        setting = Setting(library, self.dtype)
        yield setting
        forms = [self._usual] if self._is_long else [self._usual, *self._others(setting)]
        for avoided in (library.coarse, library.coarse | COARSE_GRADIENTS)[: 1 + trainable]:
            before, setting = setting, replace(setting, avoided=avoided)
            if any(setting.spell(each) is not before.spell(each) for each in forms):
                yield setting
        if self.dtype is FLOAT32 and library.has_float64:
            yield from dict.fromkeys([Setting(library, FLOAT64), replace(setting, dtype=FLOAT64)])

    def _spellings(self, judge: Judge, setting: Setting) -> Iterator[Node]:
        yield setting.spell(self._usual)
        if self._is_long:
            return
        others = self._others(setting)
        forms = [setting.spell(each) for each in (self._usual, *others)]
        if len(self.operands) == 1:
            yield patched(self._usual, others, judge, setting)
        else:
            regrouped = gather_parts(separate(self.body)), self._quick
            forms += [_with_patched_parts(each, setting, bool(judge.slopes)) for each in regrouped]
        for form in forms:
            finite = rewrites.with_finite_arguments(form, setting.dtype)
            yield from (form, finite, rewrites.with_absorbing_zeros(finite))

    def _others(self, setting: Setting) -> list[Node]:
        quick = setting.with_series(self._quick)
        return [quick, *map(with_exponents_apart, (self._usual, quick))]

    def _with_series(self, attempts: Sequence[_Attempt]) -> Iterator[Node]:
        for each in attempts if self._series else ():
            formula, spell = each.formula, each.setting.spell
            for condition, series in self._series:
                formula = select(spell(condition), spell(series), formula)
            yield formula

    @cached_property
    def _is_long(self) -> bool:
        return len(walk([self.body])) > _MOST_NODES

    @cached_property
    def _usual(self) -> Node:
        return rewrites.small_factors_first(self.body)

    @cached_property
    def _quick(self) -> Node:
        """The first spelling of the kernels' guarded path."""
        spellings = Spellings.of(self.written, self.names, self.request.constants, self.dtype, False)
        return rewrites.small_factors_first(spellings.quick)

    @cached_property
    def _series(self) -> list[tuple[Node, Node]]:
        if len(self.operands) == 1 or self._is_long:
            return []
        return rewrites.series_of([self._quick, self.body], TOLERANCES[self.dtype] / 16)

    def misses(self, errors: Floats, share: float = 1) -> NDArray[np.intp]:
        """The points that miss this share of the bound. Where one of several operands is huge, only those
        count that give no number, as for a C++ export."""
        sizes = np.abs([*self.points.columns.values()])
        is_ordinary = (sizes < _ORDINARY).all(axis=0) | (len(sizes) == 1)
        is_normal = ((sizes == 0) | (sizes >= self.dtype.tiny)).all(axis=0)
        is_lost = np.isinf(errors) & ~self.points.extreme
        is_wanted = ~np.isnan(self.exact.value) | (not self.names)  # the value shows where there is no slope
        return np.flatnonzero((errors > share) & is_wanted & is_normal & (is_ordinary | is_lost))

    def _words(self, attempt: _Attempt) -> str:
        """On the most ordinary input at which it misses."""
        rows = self.misses(attempt.errors)
        if not rows.size:
            return ""
        row = rows[np.argmax(attempt.weights[rows])]
        point = {name: x[[row]] for name, x in self.points.columns.items()}
        runs = simulate([attempt.formula], point, attempt.setting.dtype, attempt.setting.library.coarse)[0]
        exact = self.exact.value[row]
        got = max(runs[:, 0].tolist(), key=lambda y: abs(y - exact) if y == y else math.inf)
        where = ", ".join(f"{name} = {self.dtype.numpy.type(x[0])}" for name, x in point.items())
        what = output_name(self.request, self.names, self.index)
        return f"at {where}, the {what} may be {got:.9g}, not {exact:.9g}"


@lru_cache(maxsize=64)
def _points(original: Node, operands: frozenset[str], dtype: DType) -> Points:
    if len(operands) > 1:
        return in_space(original, sorted(operands), dtype, declared_ranges(original))
    return on_the_line(original, min(operands), dtype)


def _weights(points: Points) -> Floats:
    """A miss counts for less, the further its operands are from 1."""
    octaves = np.max([abs(np.log2(np.where(x == 0, 1, abs(x)))) for x in points.columns.values()], axis=0)
    weights: Floats = 1 / (1 + (np.minimum(octaves, 128) / 8) ** 2)
    return weights


def _rescues(attempts: Sequence[_Attempt]) -> Iterator[Node]:
    """Spellings that fall back on others. Which those are is guessed from where each is right."""

    def after(errors: Floats, other: _Attempt) -> Floats:
        return np.where(np.isinf(errors), other.errors, errors)

    def misses(errors: Floats) -> float:
        return float(attempts[0].weights @ (errors > SOUND))

    chains = [(each.errors, [each]) for each in attempts]
    for _ in range(_MOST_RESCUES):
        longer = [(after(errors, other), [*chain, other]) for errors, chain in chains for other in attempts]
        longer.sort(key=lambda pair: (misses(pair[0]), sum(each.cost for each in pair[1])))
        chains = longer[: len(attempts)]
        for _, chain in chains[:2]:
            formula = chain[-1].formula
            for each in chain[-2::-1]:
                formula = select((abs(each.formula) < math.inf) | isnan(formula), each.formula, formula)
            yield formula


def _steps_off(attempts: Sequence[_Attempt]) -> Iterator[Node]:
    """For the 0/0s that no identity or series has removed, with the digits that float64 has to spare."""
    wide = sorted((each for each in attempts if each.is_wide), key=lambda each: (each.wrong, each.cost))
    return (rewrites.stepping_off(each.formula) for each in wide[:2] if np.isinf(each.errors).any())


def _with_patched_parts(formula: Node, setting: Setting, trainable: bool) -> Node:
    """Functions of one value within a formula of several operands are patched by themselves."""
    spelt = {}
    for part in find_parts(formula):
        steps = [node for node in walk([part.function]) if node.variables]
        if len(steps) > 2 and any(node.op in (Op.CALL, Op.DIV) for node in steps):
            spelt[part.node] = _patched_part(part.function, setting, trainable), part.argument
    names = {node: var(f"part {place}") for place, node in enumerate(spelt)}
    done: dict[Node, Node] = {}
    for node, (function, argument) in spelt.items():  # the inner ones come first
        inner = substitute(setting.spell(substitute(argument, names)), done)
        done[names[node]] = substitute(function, {X: inner})
    return substitute(setting.spell(substitute(formula, names)), done)


@lru_cache(maxsize=256)
def _patched_part(function: Node, setting: Setting, trainable: bool) -> Node:
    contract = Contract(setting.dtype, units=_PART_UNITS[setting.dtype])
    points = on_the_line(function, "x", setting.dtype)
    slopes = (
        {"x": Exact(stabilized(function, ["x"]), replace(contract, order=1), points)} if trainable else {}
    )
    judge = Judge(points, Exact(function, contract, points), slopes)
    return patched(function, [with_exponents_apart(function)], judge, setting)


def _with_slopes(output: _Output, slopes: dict[str, _Output], library: Library) -> Program:
    """No spelling has both a good value and good gradients, so the slopes are computed for themselves."""
    value = output.program(library)
    programs = {name: slope.program(library) for name, slope in slopes.items()}
    dtype = max((each.dtype for each in (value, *programs.values())), key=lambda dtype: dtype.bits)
    setting = Setting(library.onward or library, dtype)
    first, *rest = (
        each.formula if each.dtype is dtype else setting.spell(each.formula)
        for each in (value, *programs.values())
    )
    for reach in _REACHES:
        formula = with_slopes(first, dict(zip(slopes, rest, strict=True)), output.dtype, reach)
        if not np.isnan(simulate([*backward(formula).values()], output.points.columns, dtype)).any():
            break
    return Program(formula, dtype, next((each.miss for each in (value, *programs.values()) if each.miss), ""))
