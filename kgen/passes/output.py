"""Lower one formula to machine operations that are measured to keep the contract."""

import math
from dataclasses import dataclass, replace

from kgen.certify.contract import Contract
from kgen.ir.graph import walk
from kgen.ir.node import Node, const, var
from kgen.ir.ops import Op
from kgen.ir.text import as_text
from kgen.passes.multivariate.cloud import Cloud
from kgen.passes.multivariate.repair import repair
from kgen.plan.expand import expand, expand_all
from kgen.plan.widen import step_by_step
from kgen.search.choose import Choice, choose
from kgen.symbolic.parts import Part, find_parts
from kgen.targets.machine import Machine

LARGEST_PART = 1500  # nodes; larger functions of one variable are sampled like those of several


@dataclass(frozen=True)
class Output:
    node: Node
    notes: tuple[str, ...] = ()
    error: float = 0
    point: dict[str, float] | None = None
    samples: int = 0


class Lowerer:
    """Lowers the outputs of one kernel. They share their parts, and budgets that are counted in steps."""

    def __init__(self, m: Machine, outputs: int) -> None:
        self.m = m
        self._cloud_steps = min(250_000, 1_500_000 // outputs)
        self._searches, self._surveys = 8, 40
        self._choices: dict[tuple[Node, Contract], Choice] = {}

    def lower(self, formula: Node, contract: Contract) -> Output:
        m = replace(self.m, relaxed=not contract.plain)
        known = {var(name): var(name, m.dtype) for name in formula.variables}
        if not known or formula in known:
            return Output(expand(formula, m, known), ("nothing to compute",))
        parts = find_parts(formula)
        guarded = formula.op is Op.SELECT and formula.args[1] is const(math.nan)
        for part in parts[::-1]:
            whole = part.argument.op is Op.VAR and (
                part.node is formula or (guarded and part.node is formula.args[2])
            )
            if whole and (choice := self._choose(part, m, contract, required=True)):
                known[part.node] = choice.form.build(known[part.argument])
                point = {part.argument.value: choice.point}
                return Output(
                    expand(formula, m, known), choice.form.notes, choice.error, point, choice.samples
                )

        notes: list[str] = []
        steps: dict[Node, Node] = {}
        for part in filter(_worth_a_survey, parts):
            if choice := self._choose(part, m, replace(contract, inner=True), required=False):
                steps |= expand_all(part.argument, m, known)
                known[part.node] = choice.form.build(steps[part.argument])
                notes += [
                    f"the part {as_text(part.node, 60)}, as a function of {as_text(part.argument, 40)}:"
                ]
                notes += [f"  {note}" for note in choice.form.notes]
        cloud = Cloud(formula, contract, self._cloud_steps // (1 if contract.promised else 4))
        outcome = repair(formula, steps | step_by_step(formula, m, known), cloud, m)
        worst = int(outcome.errors.argmax())
        point = {name: float(column[worst]) for name, column in cloud.points.items()}
        return Output(
            outcome.node, (*notes, *outcome.notes), float(outcome.errors[worst]), point, len(outcome.errors)
        )

    def _choose(self, part: Part, m: Machine, contract: Contract, required: bool) -> Choice | None:
        key = (part.function, contract)
        size = len(walk(key[:1]))
        if key not in self._choices and size <= LARGEST_PART and (required or self._surveys > 0):
            self._searches, self._surveys = self._searches - 1, self._surveys - 1
            self._choices[key] = choose(
                key[0],
                m,
                contract,
                self._searches >= 0 and size < 200,
                min(1 if contract.promised else 0.5, 150 / size),
            )
        return self._choices.get(key)


def _worth_a_survey(part: Part) -> bool:
    """Sums, products, choices and steps are left to the sampling of the whole formula."""
    nodes = walk([part.function])
    calls = [node for node in nodes if node.op is Op.CALL and node.variables]
    divides = any(node.op is Op.DIV and node.args[1].variables for node in nodes)
    return (bool(calls) or (divides and len(nodes) > 5)) and not any(call.value.jumps for call in calls)
