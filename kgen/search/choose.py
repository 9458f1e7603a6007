"""Propose forms for a function of one variable, measure them, and keep the cheapest that passes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from kgen.certify.contract import Contract
from kgen.ir.node import Node
from kgen.search.latency import unfold_early, waiting
from kgen.search.proposals import propose
from kgen.search.survey import Form, Survey
from kgen.search.symmetry import Symmetry, find_symmetry
from kgen.search.traffic import Traffic
from kgen.search.whole import Core, Whole
from kgen.targets.machine import Machine

_AS_FAST_AS_A_COPY = 3.5
_CHEAPEST_FIT = 8
_FOLD_COST = 1.2


@dataclass(frozen=True)
class Choice:
    form: Form
    error: float
    point: float
    samples: int


def choose(formula: Node, m: Machine, contract: Contract, search: bool, density: float = 1) -> Choice:
    """For a formula in `x`. Without `search`, it is only repaired."""
    survey = Survey(formula, m, contract, density=density)
    line = Whole(survey)
    best = _measure(line.without_core(), survey)
    if not search or survey.reference.stepping:  # no fit follows steps, and samples can fall between them
        return best
    traffic = Traffic(survey)
    least = traffic.cost(best.form) if best.error <= contract.bound else math.inf
    if least <= _AS_FAST_AS_A_COPY:
        return best
    fits = least > _CHEAPEST_FIT or contract.tolerance is not None

    passed, least = 0, least + waiting(best.form, traffic)
    for estimate, assemble in sorted(_candidates(line, traffic, fits), key=lambda candidate: candidate[0]):
        if estimate > least or passed == (8 if m.latency else 3):
            break
        if form := assemble():
            choice, cost = _measure(form, survey), traffic.cost(form) + waiting(form, traffic)
            if choice.error <= contract.goal or choice.error <= best.error:
                passed += estimate > 0
                if cost < least:
                    best, least = choice, cost
    return best


def _candidates(
    line: Whole, traffic: Traffic, fits: bool
) -> Iterator[tuple[float, Callable[[], Form | None]]]:
    """Estimates of cost, each with a way to make the form. Most forms are never made."""
    survey = line.survey
    fold = find_symmetry(survey)
    even_or_odd = bool(fold and not fold.slope and not fold.offset)
    if fits and not even_or_odd:
        yield from (
            (estimate, partial(line.around, core)) for estimate, core in propose(line, traffic, False)
        )
    if fold:
        half = Whole(survey, *sorted((0, fold.side * math.inf)))

        def unfolded(core: Core | None) -> Form | None:
            form = half.around(core) if core else half.without_core()
            return form and (unfold_early if survey.m.latency else Symmetry.unfold)(fold, form, survey)

        yield 0, partial(unfolded, None)
        for estimate, core in propose(half, traffic, even_or_odd) if fits else ():
            yield estimate + _FOLD_COST, partial(unfolded, core)


def _measure(form: Form, survey: Survey) -> Choice:
    errors = survey.excused(survey.errors(form))
    worst = int(errors.argmax())
    return Choice(form, float(errors[worst]), float(survey.x[worst]), survey.probes.size)
