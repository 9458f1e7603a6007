"""Where a function runs into a constant without a jump, a clamp beats a comparison and a select."""

from kgen.ir.evaluate import evaluate
from kgen.ir.graph import rewrite, substitute, walk
from kgen.ir.node import Node, maximum, minimum
from kgen.ir.ops import Op
from kgen.targets.machine import Machine

_MOST_NODES = 30  # in larger kernels the comparison hides behind the arithmetic


def with_clamps(kernel: Node, x: Node, m: Machine) -> Node:
    def rule(node: Node) -> Node | None:
        if node.op is not Op.SELECT or node.args[0].op not in (Op.LT, Op.LE):
            return None
        (left, right), level, rest = node.args[0].args, node.args[1], node.args[2]
        bound, hold = (right, maximum) if left is x else (left, minimum)
        if x not in (left, right) or bound.op is not Op.CONST or level.op is not Op.CONST:
            return None
        at_bound = substitute(rest, {x: bound})
        if at_bound.variables or evaluate([at_bound], {}, m.target)[0] != level.number:
            return None
        return substitute(rest, {x: hold(bound, x)})

    small = len(walk([kernel], stop=lambda node: node is x)) <= _MOST_NODES
    return rewrite(kernel, rule) if small else kernel
