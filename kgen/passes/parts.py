"""Lower a function of one variable: a whole output, or a part of a larger formula."""

from dataclasses import dataclass, replace
from functools import lru_cache

from kgen.certify.contract import Contract
from kgen.ir.graph import rebuild, walk
from kgen.ir.node import Node, var
from kgen.ir.ops import Op
from kgen.search.choose import choose
from kgen.targets.machine import Machine

LARGEST_PART = 1500  # nodes; larger functions of one variable are treated like those of several


@dataclass(frozen=True)
class Output:
    """A kernel node, how it was made, and its worst error in units, which is at `point`."""

    node: Node
    notes: tuple[str, ...] = ()
    error: float = 0
    point: dict[str, float] | None = None
    samples: int = 0


def lower_univariate(function: Node, argument: Node, m: Machine, contract: Contract) -> Output | None:
    """`function`, a formula in `x`, at the kernel node `argument`. None if the caller is to compute it."""
    if len(walk([function])) > LARGEST_PART or (contract.inner and not _worth_a_search(function)):
        return None
    output, labels = _lowered(function, Machine(m.dtype, m.target, m.latency), contract)
    nodes = {var("x", m.dtype): argument}
    for node in walk([output.node]):
        nodes.setdefault(node, rebuild(node, [nodes[arg] for arg in node.args]))
    m.labels.update({nodes[node]: label for node, label in labels.items() if node in nodes})
    point = {argument.value: output.point["x"]} if output.point and argument.op is Op.VAR else None
    return replace(output, node=nodes[output.node], point=point)


@lru_cache(maxsize=256)
def _lowered(function: Node, m: Machine, contract: Contract) -> tuple[Output, dict[Node, str]]:
    size, m = len(walk([function])), replace(m, relaxed=not contract.plain)
    choice = choose(function, m, contract, size < 200, min(1 if contract.promised else 0.5, 150 / size))
    node = choice.form.build(var("x", m.dtype))
    return Output(node, choice.form.notes, choice.error, {"x": choice.point}, choice.samples), m.labels


def _worth_a_search(function: Node) -> bool:
    """Sums, products, choices and steps are as well computed along with the rest of a formula."""
    nodes = walk([function])
    calls = [node for node in nodes if node.op is Op.CALL and node.variables]
    divides = any(node.op is Op.DIV and node.args[1].variables for node in nodes)
    return (bool(calls) or (divides and len(nodes) > 5)) and not any(call.value.jumps for call in calls)
