"""Many products in few multiplications: the pair of factors that the most of them have is multiplied once.

This is Paar's greedy algorithm. A base with a negative power counts as its reciprocal.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations_with_replacement
from operator import mul

from kgen.ir.graph import substitute
from kgen.ir.node import Node, const, select, var
from kgen.ir.ops import Op
from kgen.symbolic.algebra import Product


def shared_products(
    wanted: Sequence[Product],
    parts: Mapping[Node, Sequence[Product]],
    at_hand: Mapping[Node, Product],
    varying: str,
) -> list[Node]:
    """The `wanted` nodes. `parts` has the terms or arms of some bases, and what is `at_hand` is free."""
    products, compound = list(wanted), {}
    for product in products:
        for base in product.powers:
            if base in parts and base not in compound:
                compound[base] = range(len(products), len(products) + len(parts[base]))
                products += parts[base]
    # A name stands for each compound base until its own products are known.
    names = {base: var(f"part {base.digest.hex()}") for base in compound}
    bases = {name: base for base, name in names.items()}

    def rank(factor: Node) -> tuple[object, ...]:
        """What may have cancelled comes last, or its error would be carried through every later step."""
        inner = [bases[name] for name in map(var, factor.variables) if name in bases]
        variables = factor.variables.union(*(base.variables for base in inner))
        return varying in variables, bool(inner), len(variables), factor.op is Op.CALL, factor.digest

    largest_first = sorted(at_hand.items(), key=lambda item: (-_degree(item[1]), item[0].digest))
    products = [_with(largest_first, product) for product in products]
    divisors = Counter(
        base for p in products for base, power in p.powers.items() if power < 0 for _ in range(-power)
    )
    factors, lone_divisors = [], []
    for product in products:
        powers = {base: power for base, power in product.powers.items() if base.variables}
        lone = [base for base, power in powers.items() if power < 0 and divisors[base] == 1]
        lone_divisors.append([names.get(base, base) for base in lone])
        named = {names.get(base, base): power for base, power in powers.items() if base not in lone}
        factors.append(
            Counter({base if power > 0 else 1 / base: abs(power) for base, power in named.items()})
        )
    while pair := min(_commonest_pairs(factors), key=lambda pair: rank(pair[0] * pair[1]), default=None):
        for own in factors:
            while own >= Counter(pair):
                own -= Counter(pair)
                own[pair[0] * pair[1]] += 1

    spelt = []
    for product, own, below in zip(products, factors, lone_divisors, strict=True):
        fixed = {base: power for base, power in product.powers.items() if not base.variables}
        size = Product(abs(product.constant), fixed).node()
        top = reduce(mul, sorted(own.elements(), key=rank), size)
        node = top / reduce(mul, sorted(below, key=rank), const(1))
        spelt.append(node if product.constant >= 0 else -node)
    done: dict[Node, Node] = {}
    for base in _inner_first(compound, products):
        own_parts = [substitute(spelt[place], done) for place in compound[base]]
        done[names[base]] = (
            _added(own_parts) if base.op is not Op.SELECT else select(base.args[0], *own_parts)
        )
    return [substitute(node, done) for node in spelt[: len(wanted)]]


def _degree(product: Product) -> int:
    return sum(abs(power) for base, power in product.powers.items() if base.variables)


def _with(at_hand: Sequence[tuple[Node, Product]], product: Product) -> Product:
    """With those of the products `at_hand` that divide it, or that it is divided by, as bases."""
    for node, form in at_hand if product.constant else ():
        for sign in (1, -1) if _degree(form) > 1 else ():
            while _degree(product / form**sign) == _degree(product) - _degree(form):
                product = (product / form**sign).times([(node, sign)])
    return product


def _commonest_pairs(factors: Sequence[Counter[Node]]) -> list[tuple[Node, Node]]:
    counts: Counter[tuple[Node, Node]] = Counter()
    for own in factors:
        for a, b in combinations_with_replacement(sorted(own, key=lambda factor: factor.digest), 2):
            counts[a, b] += own[a] // 2 if a is b else min(own[a], own[b])
    most = max(counts.values(), default=0)
    return [pair for pair, count in counts.items() if count == most > 1]


def _inner_first(compound: Mapping[Node, range], products: Sequence[Product]) -> list[Node]:
    order: dict[Node, None] = {}
    pending = list(compound)
    while pending:
        inner = (base for place in compound[pending[-1]] for base in products[place].powers)
        if waiting := [base for base in inner if base in compound and base not in order]:
            pending += waiting
        else:
            order[pending.pop()] = None
    return list(order)


def _added(terms: Sequence[Node]) -> Node:
    """Products come last, so that each can be fused with its addition."""

    def is_product(term: Node) -> bool:
        return (term.args[0] if term.op is Op.NEG else term).op is Op.MUL

    ordered = sorted(terms, key=lambda term: (is_product(term), len(term.variables)))
    return reduce(lambda total, term: total - term.args[0] if term.op is Op.NEG else total + term, ordered)
