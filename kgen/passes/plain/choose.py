"""The shortest spelling of an output that keeps the bound in a library, or else the one that misses least."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from kgen.ir.dtypes import Floats
from kgen.ir.graph import walk
from kgen.ir.kernel import Request
from kgen.ir.node import Node, isnan, select
from kgen.passes.plain import rewrites
from kgen.passes.plain.autograd import backward, shield, with_slopes
from kgen.passes.plain.forms import Forms
from kgen.passes.plain.judge import SOUND, Exact, Judge
from kgen.passes.plain.libraries import Library
from kgen.passes.plain.output import Output, output_of
from kgen.passes.plain.program import Program, silu
from kgen.passes.plain.simulate import simulate
from kgen.passes.plain.spelling import Setting

_MOST_RESCUES = 2
_WIDE_COST = 4  # of a step in float64, for float32; many GPUs are much slower still
_SHORT = 40  # steps that a memory-bound kernel has to spare
_REACHES = (math.inf, 2.0**12, 2.0**4, 0)
_rank = attrgetter("rank")


@dataclass(frozen=True)
class _Attempt:
    formula: Node
    setting: Setting
    errors: Floats
    output: Output
    is_trainable: bool

    @property
    def is_wide(self) -> bool:
        return self.setting.dtype is not self.output.dtype

    @property
    def program(self) -> Program:
        return Program(
            self.formula, self.setting.dtype, self.output.words(self.formula, self.setting, self.errors)
        )

    @property
    def is_sound(self) -> bool:
        return bool(self.errors.max() <= SOUND)

    @cached_property
    def cost(self) -> int:
        nodes = walk([shield(self.formula) if self.is_trainable else self.formula])
        return sum(bool(node.args) for node in nodes) * (_WIDE_COST if self.is_wide else 1)

    @cached_property
    def rank(self) -> tuple[float, int]:
        """One miss fewer among many is not worth many more steps."""
        misses = float(self.output.weights @ ((self.errors > 1) + (self.errors > SOUND) / 64))
        return misses * (_SHORT + self.cost) ** 0.125, self.cost

    @property
    def wrong(self) -> float:
        """The weight of the misses that are numbers, which nothing can notice when it runs."""
        return float(self.output.weights @ ((self.errors > 1) & (self.errors < math.inf)))


@np.errstate(all="ignore")  # spellings overflow and divide by zero as a matter of course
def choose(request: Request, index: int, library: Library, trainable: bool) -> Program:
    """For the request's formula at `index`. Autograd is right on a `trainable` program."""
    output = output_of(request, index, request.names(request.derivatives[0], index))
    if not output.body.variables:
        setting = Setting(library, request.dtype)
        formula = output.with_nan(setting.spell(output.body), setting)
        program = Program(shield(formula) if trainable else formula, request.dtype)
    else:
        program = _trainable(output, library) if trainable else _best(output, library, {}).program
    return replace(program, formula=rewrites.with_silu(program.formula)) if library.has(silu) else program


def _best(output: Output, library: Library, slopes: dict[str, Exact]) -> _Attempt:
    judge, forms = Judge(output.points, output.exact, slopes), Forms(output)

    def tried(spellings: Iterable[Node], setting: Setting, is_repaired: bool = True) -> list[_Attempt]:
        formulas = dict.fromkeys(output.with_nan(each, setting, is_repaired) for each in spellings)
        return [
            _Attempt(each, setting, judge.errors(each, setting), output, bool(slopes)) for each in formulas
        ]

    def with_series(attempts: Sequence[_Attempt]) -> Iterator[Node]:
        longer = ((forms.with_series(each.formula, each.setting), each) for each in attempts)
        return (formula for formula, each in longer if formula is not each.formula)

    # 1. Most formulas need nothing.
    setting = Setting(library, output.dtype)
    best = first = min(tried(map(setting.spell, (forms.usual, output.body)), setting, False), key=_rank)
    if first.is_sound:
        return first
    for setting in forms.settings(library.onward or library, bool(slopes)):
        # 2. Other spellings, and patches.
        attempts = tried(forms.spelt(judge, setting), setting)
        # 3. Longer ones are built on those.
        for longer in (with_series, _rescues, _steps_off):
            if not any(each.is_sound for each in attempts):
                attempts += tried(longer(attempts), setting)
        best = min([best, *attempts], key=_rank)
        if best.is_sound and (best.is_wide or best.cost <= _WIDE_COST * first.cost + _SHORT):
            break
    return best


def _trainable(output: Output, library: Library) -> Program:
    """If no spelling has good gradients too, the slopes are computed for themselves."""
    names = sorted(output.operands)
    slopes = {name: output_of(output.request, output.index, (*output.names, name)) for name in names}
    both = _best(
        output, library, {name: each.exact for name, each in slopes.items() if each.contract.promised}
    )
    misses = output.misses(both.errors, SOUND)
    value = _best(output, library, {}) if misses.size else both
    if (value.errors[misses] > SOUND).all():
        return Program(shield(both.formula), both.setting.dtype, value.program.miss)
    programs = [value.program, *(_best(each, library, {}).program for each in slopes.values())]
    dtype = max((each.dtype for each in programs), key=lambda dtype: dtype.bits)
    spell = Setting(library.onward or library, dtype).spell
    first, *rest = (each.formula if each.dtype is dtype else spell(each.formula) for each in programs)
    for reach in _REACHES:
        formula = with_slopes(first, dict(zip(names, rest, strict=True)), output.dtype, reach)
        if not np.isnan(simulate([*backward(formula).values()], output.points.columns, dtype)).any():
            break
    return Program(formula, dtype, next((each.miss for each in programs if each.miss), ""))


def _rescues(attempts: Sequence[_Attempt]) -> Iterator[Node]:
    """Spellings that fall back on others. Which those are is guessed from where each is right."""

    def after(errors: Floats, other: _Attempt) -> Floats:
        return np.where(np.isinf(errors), other.errors, errors)

    def misses(errors: Floats) -> float:
        return float(attempts[0].output.weights @ (errors > SOUND))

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
