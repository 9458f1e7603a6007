"""Few operations that imply many checks, for the hot loop. Lanes that fail them get the checks themselves."""

import math
from collections.abc import Iterable, Mapping

from kgen.ir.graph import walk
from kgen.ir.node import Node, truth
from kgen.ir.ops import Op
from kgen.passes.guard.estimate import Arithmetic, all_of


def screen(checks: Iterable[Node], rules: Arithmetic, stricter: Mapping[Node, Node], varying: str) -> Node:
    """A mask that holds only where all `checks` do. Some give way to `stricter` ones, which cost less."""
    masks: set[Node] = set()
    limits: tuple[dict[Node, Node], ...] = {}, {}  # the tightest lower and upper bound on each size
    for check in walk(checks, stop=lambda node: node.op is not Op.AND or node in stricter):
        check = stricter.get(check, check)
        is_upper = check in rules.upper_bounds
        if is_upper or (check.op is Op.LE and (check.args[0].number or 0) > 0):
            size, known = check.args[not is_upper], limits[is_upper]
            rivals = [check, known.get(size, check)]
            known[size] = (min if is_upper else max)(rivals, key=lambda each: each.args[is_upper].number or 0)
        elif check.op is Op.OR:
            first, second = (screen([arg], rules, stricter, varying) for arg in check.args)
            masks.add(first | second)
        elif check.op is not Op.AND:
            masks.add(check)
    return all_of([*masks, *limits[0].values()], rules.m) & _all_small(
        set(limits[1].values()), rules, varying
    )


def _all_small(bounds: set[Node], rules: Arithmetic, varying: str) -> Node:
    """Upper bounds as one sum, in which each size costs an FMA, and which an infinity or a NaN spoils.

    Terms that lack the `varying` operand come first, since those can often be taken out of the loop.
    """
    m = rules.m
    if len(bounds) < 2:
        return bounds.pop() if bounds else truth(True, m.dtype)
    root_of_largest = math.sqrt(1 / m.dtype.tiny)
    shares = m.const(0)
    squares: dict[float, Node] = {}
    for bound in sorted(bounds, key=lambda bound: (varying in bound.variables, bound.digest)):
        size, most = bound.args[0], min(float(bound.args[1].number or 0), root_of_largest)
        if most == root_of_largest or (size.op is Op.ABS and most == rules.largest_factor):
            signed = size.args[0] if size.op is Op.ABS else size
            squares[most] = m.fma(signed, signed, squares.get(most, 1))
        else:
            shares = m.fma(size, 1 / most, shares)
    for most, total in sorted(squares.items()):
        shares = m.fma(total, 1 / most**2, shares)
    return shares < 1 - 2.0**-10
