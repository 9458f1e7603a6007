"""Find digamma(a + d) - digamma(a) among the terms of a sum."""

from fractions import Fraction
from itertools import islice

from kgen.functions.common import argument
from kgen.functions.special import digamma, digamma_difference
from kgen.ir.node import Node
from kgen.symbolic.algebra import Product, scaled, split, terms_of, total

_MOST_TERMS = 8


def joined(term: Product, ratio: Product) -> Node | None:
    """term * (1 + ratio), where `ratio` trades the factor digamma(a + d) of `term` for -digamma(a)."""
    calls = {power: base for base, power in ratio.powers.items() if argument(base, digamma)}
    is_trade = ratio.constant == -1 and len(ratio.powers) == 2 and set(calls) == {-1, 1}
    if not is_trade or term.powers.get(calls[-1]) != 1:
        return None
    start, end = (_weights(calls[power].args[0]) for power in (1, -1))
    if not start or any(rest.variables and end.get(rest) != weight for rest, weight in start.items()):
        return None
    step = total(scaled(rest, end.get(rest, 0) - start.get(rest, 0)) for rest in {**start, **end})
    return term.times([(calls[-1], -1), (digamma_difference(calls[1].args[0], step), 1)]).node()


def _weights(node: Node) -> dict[Node, Fraction]:
    """The constant factor of each term of a short sum, which may be scaled as a whole."""
    factor, body = split(node)
    terms = list(islice(terms_of(body), _MOST_TERMS + 1))
    weights: dict[Node, Fraction] = {}
    for sign, term in terms if len(terms) <= _MOST_TERMS else ():
        own, rest = split(term)
        weights[rest] = weights.get(rest, 0) + sign * own * factor
    return weights
