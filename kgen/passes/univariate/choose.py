"""Propose forms for a function of one variable, measure them, and keep the cheapest that passes."""

import math
from dataclasses import dataclass

from kgen.approx.contract import Contract
from kgen.ir.machine import Machine
from kgen.ir.node import Node
from kgen.passes.univariate.latency import unfold_early, waiting
from kgen.passes.univariate.repair import Repairer
from kgen.passes.univariate.survey import Form, Survey
from kgen.passes.univariate.symmetry import Symmetry, find_symmetry
from kgen.passes.univariate.traffic import Traffic
from kgen.passes.univariate.whole import WholeFunction

_FEW_OPERATIONS = 7  # no table is cheaper than this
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
    repairer = Repairer(survey, -math.inf, math.inf)
    best = _measure(repairer.repaired(-math.inf, math.inf), survey)
    if not search:
        return best
    traffic = Traffic(survey)
    least = traffic.cost(best.form) if best.error <= contract.bound else math.inf
    if least <= (_FEW_OPERATIONS if contract.tolerance is None else _FEW_OPERATIONS / 2):
        return best

    candidates = []
    symmetry = find_symmetry(survey)
    for fold in [symmetry, None] if symmetry and (symmetry.slope or symmetry.offset) else [symmetry]:
        low, high = sorted((0, fold.side * math.inf)) if fold else (-math.inf, math.inf)
        whole = WholeFunction(survey, traffic, Repairer(survey, low, high) if fold else repairer, low, high)
        candidates += [
            (estimate + _FOLD_COST * bool(fold), window, whole, fold)
            for estimate, window in whole.candidates()
        ]

    passed, least = 0, least + waiting(best.form, traffic)
    for estimate, window, whole, fold in sorted(candidates, key=lambda candidate: candidate[0]):
        if estimate > least or passed == (8 if m.latency else 3):
            break
        if form := whole.assemble(window):
            form = (unfold_early if m.latency else Symmetry.unfold)(fold, form, survey) if fold else form
            choice, cost = _measure(form, survey), traffic.cost(form) + waiting(form, traffic)
            if (
                choice.error <= max(contract.goal, min(best.error, contract.bound))
                or choice.error < best.error
            ):
                passed += 1
                if cost < least:
                    best, least = choice, cost
    return best


def _measure(form: Form, survey: Survey) -> Choice:
    errors = survey.excused(survey.errors(form))
    worst = int(errors.argmax())
    return Choice(form, float(errors[worst]), float(survey.x[worst]), survey.probes.size)
