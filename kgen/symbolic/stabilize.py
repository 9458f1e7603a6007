"""Simplify a formula, and respell what would cancel or overflow.

Sums and products keep the order in which the user wrote them unless changing it gains something.
"""

from collections import Counter, defaultdict
from fractions import Fraction
from functools import lru_cache
from itertools import permutations

from kgen.ir.graph import fold, rebuild, substitute, walk
from kgen.ir.node import Node, const
from kgen.ir.ops import Op
from kgen.symbolic import identities
from kgen.symbolic.algebra import ADDITIVE, Product, factors_of, rational, scaled, split, terms_of, total

_ROUNDS = 3
_MOST_PAIRED_TERMS = 6  # identities are looked for between every two terms of a sum
# A constant leaves a product only if the rest cannot overflow for lack of it. With one variable that would be
# seen and repaired, so more is allowed than with several.
_MODERATE = (2**40, 2**8)


@lru_cache(maxsize=1024)
def stabilize(formula: Node, joins_calls: bool = True) -> Node:
    """Without `joins_calls`, a product keeps the calls that it has, which other formulas may share."""
    for _ in range(_ROUNDS):
        formula, before = _sweep(formula, joins_calls), formula
        if formula is before:
            break
    return _share_roots(formula) if joins_calls else formula


def _share_roots(formula: Node) -> Node:
    """Write v/100 + 0.55 and -v/10 - 5.5 as multiples of v + 55, so that they vanish together."""
    lines: dict[tuple[Node, Fraction], dict[Node, Fraction]] = defaultdict(dict)
    for node in walk([formula]):
        if node.op in ADDITIVE and any(arg.op is Op.CONST for arg in node.args):
            terms = [split(scaled(term, sign)) for sign, term in terms_of(node, opens=lambda _: False)]
            (offset, one), (slope, rest) = sorted(terms, key=lambda term: term[1].op is not Op.CONST)
            if one.number == 1 and rest.op is Op.VAR and slope:
                lines[rest, offset / slope][node] = slope
    shared = {
        node: scaled(rest + shift, slope)
        for (rest, shift), slopes in lines.items()
        for node, slope in slopes.items()
        if len(set(map(abs, slopes.values()))) > 1
    }
    return _sweep(substitute(formula, shared)) if shared else formula


def _sweep(root: Node, joins_calls: bool = True) -> Node:
    nodes = walk([root])
    uses = Counter(arg for node in nodes for arg in node.args)
    # A shared sum stays whole, so that a function of `x - y` is still seen to be one.
    inner_sums = {arg for node in nodes if node.op in ADDITIVE for arg in node.args if uses[arg] == 1}
    done: dict[Node, Node] = {}
    arithmetic: dict[Node, bool] = fold([root], lambda node, args: node.op is not Op.CALL and all(args))
    for node in nodes:
        new = rebuild(node, [done[arg] for arg in node.args])
        if node.op in ADDITIVE and node not in inner_sums:
            terms = [scaled(done[term], sign) for sign, term in terms_of(node, inner_sums.__contains__)]
            new = _sum(terms[::-1]) or new
        elif new.op in (Op.MUL, Op.DIV, Op.NEG):
            new = _product(new, joins_calls)
        elif node.jumps:
            # floor(x * 13 / 11) must step exactly at 11, so plain arithmetic stays as it was written.
            new = rebuild(node, [arg if arithmetic[arg] else done[arg] for arg in node.args])
        elif new.op is Op.CALL:
            new = identities.of_call(new)
        elif new.op is Op.SELECT and new.args[1] is new.args[2]:
            new = new.args[1]
        elif new.op is Op.SELECT and new.args[2].op is Op.SELECT and new.args[2].args[0] is new.args[0]:
            new = rebuild(new, [*new.args[:2], new.args[2].args[2]])
        done[node] = _by_records(new)
    return done[root]


def _by_records(node: Node) -> Node:
    """Apply the first of the functions' own identities that fits."""
    if node.op not in (Op.CALL, Op.MUL, Op.DIV, *ADDITIVE):
        return node
    operands = (node,) if node.op in (Op.MUL, Op.DIV) else node.args
    nearby = [node, *(base for operand in operands for base, _ in factors_of(operand)[1])]
    rules = (rule for each in nearby if each.op is Op.CALL for rule in each.value.rewrites)
    return next(filter(None, (rule(node) for rule in rules)), node)


def _sum(terms: list[Node]) -> Node | None:
    """The sum with like terms gathered and identities applied, if there are any."""
    gathered: dict[Node, Fraction] = {}
    for factor, rest in map(split, terms):
        gathered[rest] = gathered.get(rest, 0) + factor
    fewer = [scaled(rest, factor) for rest, factor in gathered.items() if factor]
    if len(fewer) <= _MOST_PAIRED_TERMS:
        products = {term: Product.of(term) for term in fewer}
        for a, b in permutations(fewer, 2):
            ratio = products[b] / products[a]
            joined = (
                identities.of_sum(products[a], products[b]) if ratio.powers else scaled(a, 1 + ratio.constant)
            )
            if joined:
                fewer = [joined, *(term for term in fewer if term not in (a, b))]
                return _sum(fewer) or total(fewer)
    return total(fewer) if len(fewer) < len(terms) else None


def _product(node: Node, joins_calls: bool) -> Node:
    if node.op is Op.NEG:
        return scaled(node.args[0], -1)
    (p, a), (q, b) = map(split, node.args)
    if node.op is Op.DIV and q == 0:
        return node
    if p == 0 or q == 0:
        return node if any(arg.op is Op.CONST and rational(arg) is None for arg in (a, b)) else const(0)
    constant, factors = factors_of(node)
    written = Product(constant, {}).times(factors)
    product = written
    while joins_calls and (better := identities.of_product(product)) is not product:
        product = better
    cancels = sum(map(abs, written.powers.values())) < sum(abs(power) for _, power in factors)
    if cancels or product is not written:
        return product.node()
    factor = p * q if node.op is Op.MUL else p / q
    moderate = _MODERATE[len(node.variables) > 1]
    if not 1 / moderate < abs(factor) < moderate and 1 not in (a.number, b.number):
        return node
    if node.op is Op.DIV:
        return scaled(a / b, factor)
    for top, bottom in ((a, b), (b, a)):
        if bottom.op is Op.DIV and bottom.args[0].number == 1:
            return scaled(top / bottom.args[1], factor)
    return scaled(a * b, factor)
