"""Lower one formula to machine operations that are measured to keep the contract."""

from dataclasses import dataclass, replace

from kgen.approx.contract import Contract
from kgen.ir.graph import walk
from kgen.ir.machine import Machine
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.passes.expand import expand, expand_all
from kgen.passes.multivariate.parts import Part, find_parts
from kgen.passes.multivariate.repair import Cloud, repair
from kgen.passes.univariate.choose import Choice, choose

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
        parts = find_parts(formula)
        if (
            not parts
            and not any(node.op is Op.CALL or node.op is Op.DIV for node in walk([formula]))
            and len(known) < 2
        ):
            return Output(expand(formula, m, known), ("exact as it stands",))
        body = (
            formula.args[2]
            if formula.op is Op.SELECT and formula.args[1].number != formula.args[1].number
            else formula
        )
        whole = next((part for part in parts if part.node is body and part.argument.op is Op.VAR), None)
        if whole and (choice := self._choose(whole, m, contract, required=True)):
            known[body] = choice.form.build(known[whole.argument])
            point = {whole.argument.value: choice.point}
            return Output(expand(formula, m, known), choice.form.notes, choice.error, point, choice.samples)

        notes: list[str] = []
        for part in filter(_worth_a_survey, parts):
            if choice := self._choose(part, m, replace(contract, inner=True), required=False):
                known[part.node] = choice.form.build(expand(part.argument, m, known))
                name = part.argument.value if part.argument.op is Op.VAR else "a subexpression"
                notes += [
                    f"a part that is a function of {name}:",
                    *(f"  {note}" for note in choice.form.notes),
                ]
        cloud = Cloud(formula, contract, self._cloud_steps) if formula.variables else None
        if cloud is None:
            return Output(expand(formula, m, known), ("a constant",))
        outcome = repair(formula, expand_all(formula, m, known), cloud, m)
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
                key[0], m, contract, self._searches >= 0 and size < 200, min(1, 150 / size)
            )
        return self._choices.get(key)


def _worth_a_survey(part: Part) -> bool:
    """Sums, products and choices are left to the sampling of the whole formula."""
    nodes = walk([part.function])
    calls = [node for node in nodes if node.op is Op.CALL and node.variables]
    divides = any(node.op is Op.DIV and node.args[1].variables for node in nodes)
    return bool(calls) or (divides and len(nodes) > 5)
