"""Steps that the quick tiers take to be positive, since a negative one would make every result NaN.

One test of the sign bit then stands in for each logarithm's own test, and sums of such steps cannot cancel.
"""

from collections.abc import Sequence
from operator import attrgetter

from kgen import functions as fn
from kgen.functions.powers import positive_power
from kgen.ir.graph import walk
from kgen.ir.node import Node
from kgen.ir.ops import Op
from kgen.ir.ranges import analyse
from kgen.symbolic.algebra import Product
from kgen.symbolic.conditionals import given_causes
from kgen.symbolic.spellings import Spellings

_LOGARITHMS = fn.log, fn.log1p, positive_power


def taken_as_positive(outputs: Sequence[Spellings]) -> list[Node]:
    """Operands, and arguments of logarithms. Without a logarithm the test would cost more than it saves."""
    arguments = {node.args[0] for node in walk(each.quick for each in outputs) if node.value in _LOGARITHMS}
    if not arguments:
        return []
    common = set.intersection(*map(_never_negative, outputs))
    return sorted((node for node in common if node in arguments or not node.args), key=attrgetter("digest"))


def _never_negative(output: Spellings) -> set[Node]:
    causes = {*output.hidden, *given_causes(output.quick)}
    tested = {cause.args[0] for cause in causes if cause.op is Op.LT and cause.args[1].number == 0}
    return {_unscaled(node) for node in tested if node.variables}


def _unscaled(node: Node) -> Node:
    """The operand that it is a positive multiple of, or else itself."""
    product = Product.of(node)
    match [(base, power) for base, power in product.powers.items() if base.variables]:
        case [(Node(op=Op.VAR) as x, 1)]:
            factor = product.times([(x, -1)]).node()
            return x if analyse([factor])[factor].low > 0 else node
    return node
