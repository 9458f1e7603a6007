"""Exact identities that trade a spelling which cancels or overflows for one which does not."""

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import islice

from kgen import functions as fn
from kgen.functions.common import argument, raised
from kgen.ir.function import Function
from kgen.ir.graph import rewrite
from kgen.ir.node import Node, const, maximum, select
from kgen.ir.ops import Op
from kgen.symbolic import differences
from kgen.symbolic.algebra import ADDITIVE, Product, rational, scaled, split, terms_of, total

HALF = Fraction(1, 2)
_MOST_TERMS = 8


def _one_less_cos(u: Node, quarter_turns: int = 0) -> Node:
    return 2 * raised(fn.sin(scaled(u, HALF) + scaled(fn.pi(), Fraction(quarter_turns, 4))), 2)


# (c, f, k) -> 1 + c * f(u)**k
_ONE_PLUS: dict[tuple[Fraction | int, Function, int], Callable[[Node], Node]] = {
    (-1, fn.exp, 1): lambda u: -fn.expm1(u),
    (-1, fn.exp, -1): lambda u: -fn.expm1(scaled(u, -1)),
    (1, fn.expm1, 1): fn.exp,
    (1, fn.erf, 1): lambda u: fn.erfc(scaled(u, -1)),
    (-1, fn.erf, 1): fn.erfc,
    (-1, fn.erfc, 1): fn.erf,
    (-HALF, fn.erfc, 1): lambda u: fn.erfc(scaled(u, -1)) / 2,
    (1, fn.tanh, 1): lambda u: 2 * fn.sigmoid(scaled(u, 2)),
    (-1, fn.tanh, 1): lambda u: 2 * fn.sigmoid(scaled(u, -2)),
    (-1, fn.tanh, 2): lambda u: raised(fn.sech(u), 2),
    (-1, fn.sigmoid, 1): lambda u: fn.sigmoid(scaled(u, -1)),
    (-2, fn.sigmoid, 1): lambda u: -fn.tanh(scaled(u, HALF)),
    (-1, fn.cosh, 1): lambda u: -2 * raised(fn.sinh(scaled(u, HALF)), 2),
    (-1, fn.cos, 1): _one_less_cos,
    (1, fn.cos, 1): lambda u: 2 * raised(fn.cos(scaled(u, HALF)), 2),
    (-1, fn.sin, 1): lambda u: _one_less_cos(u, -1),
    (1, fn.sin, 1): lambda u: _one_less_cos(u, 1),
    (-1, fn.sin, 2): lambda u: raised(fn.cos(u), 2),
    (-1, fn.cos, 2): lambda u: raised(fn.sin(u), 2),
}


def of_sum(a: Product, b: Product) -> Node | None:
    """A better spelling of a + b."""
    if joined := one_plus(a, b):
        return joined.node()
    ratio = b / a
    found = differences.joined(a, ratio) or _complement(a, ratio) or _ramp(a, b)
    return found or _exponentials(a, b) or _conjugate(a, b)


def one_plus(a: Product, b: Product) -> Product | None:
    """a + b as a product, if b is a times a function that has an identity for that."""
    ratio = b / a
    if len(ratio.powers) == 1:
        ((base, power),) = ratio.powers.items()
        rule = _ONE_PLUS.get((ratio.constant, base.value, power)) if base.op is Op.CALL else None
        if rule and a.powers.get(base, 0) * power >= 0:
            return a * Product.of(rule(base.args[0]))
    return None


def _complement(a: Product, ratio: Product) -> Node | None:
    """a * (1 - t/(t + r)), which the quotient rule leaves behind, is a * r/(t + r)."""
    for base, power in ratio.powers.items():
        if power == -1 and base.op in ADDITIVE:
            terms = [scaled(term, sign) for sign, term in islice(terms_of(base), _MOST_TERMS + 1)]
            wanted = Product(-ratio.constant, ratio.powers).times([(base, 1)])
            for place, term in enumerate(terms if len(terms) <= _MOST_TERMS else []):
                if (excess := _excess(Product.of(term), wanted)) is not None:
                    rest = total([*terms[:place], excess, *terms[place + 1 :]])
                    return (a * Product.of(rest)).times([(base, -1)]).node()
    return None


def _excess(a: Product, b: Product) -> Node | None:
    """a - b, if they are equal, or are but for exp(u) in one and expm1(u) in the other."""
    ratio = a / b
    if ratio.constant != 1 or not ratio.powers:
        return const(0) if ratio.constant == 1 else None
    for sign, larger in (1, a), (-1, b):
        for base in ratio.powers:
            if (u := argument(base, fn.exp)) and ratio.powers == {base: sign, fn.expm1(u): -sign}:
                return (
                    scaled(larger.times([(base, -1)]).node(), sign) if larger.powers.get(base) == 1 else None
                )
    return None


def _ramp(a: Product, b: Product) -> Node | None:
    """abs(u) + u is 2 * max(u, 0), which shows that it is constant on one side."""
    for size, power in a.powers.items():
        if size.op is Op.ABS and power == 1:
            rest = a.times([(size, -1)])
            sign = b / (rest * Product.of(size.args[0]))
            if not sign.powers and abs(sign.constant) == 1:
                return scaled(rest.node() * maximum(scaled(size.args[0], sign.constant), 0), 2)
    return None


def _lone_argument(term: Product, function: Function) -> Node | None:
    """`u`, if the term is a constant times function(u)."""
    return argument(next(iter(term.powers)), function) if [*term.powers.values()] == [1] else None


def _exponentials(a: Product, b: Product) -> Node | None:
    """exp(u) + exp(-u) and exp(u) - exp(-u)."""
    u, v = (_lone_argument(term, fn.exp) for term in (a, b))
    if u and v and scaled(u, -1) is v and abs(a.constant) == abs(b.constant):
        return scaled(of_call((fn.cosh if a.constant == b.constant else fn.sinh)(u)), 2 * a.constant)
    return None


def _conjugate(a: Product, b: Product) -> Node | None:
    """c * (sqrt(w**2 + r) + w) cancels where w is negative."""
    radicand = _lone_argument(a, fn.sqrt)
    if not radicand or radicand.op not in ADDITIVE:
        return None
    root = fn.sqrt(radicand)
    left, right = radicand.args[0], scaled(radicand.args[1], 1 if radicand.op is Op.ADD else -1)
    other = Product(b.constant / a.constant, b.powers)
    for square, remainder in ((left, right), (right, left)):
        if Product.of(square) == other**2:
            w = other.node()
            if (
                w.variables and len(root.variables) > 1
            ):  # no search will tidy it up, so both arms share the sum
                apart = root + select(w < 0, -w, w)
                return scaled(
                    select((w < 0) & (abs(remainder) < math.inf), remainder / apart, apart), a.constant
                )
            apart = root + abs(w)
            if w.op is Op.CONST:
                return scaled(remainder / apart, a.constant) if w.value < 0 else None
            return scaled(
                select((w < 0) & (abs(remainder) < math.inf), remainder / apart, root + w), a.constant
            )
    return None


def of_product(product: Product) -> Product:
    """A better spelling of the product, or the product itself."""
    for base, power in product.powers.items():
        if power < 0 and (u := beside_one(base)) and (exponent := argument(u, fn.exp)):
            return product.times([(base, -power), (fn.sigmoid(scaled(exponent, -1)), -power)])
        if power < 0 and base.op is Op.ADD:  # exp(u) / (exp(u) + exp(v))
            first, second = sorted(base.args, key=lambda term: term not in product.powers)
            if (u := argument(first, fn.exp)) and (v := argument(second, fn.exp)):
                return product.times([(base, -power), (first, power), (fn.sigmoid(u - v), -power)])
        if (
            power > 0
            and (u := argument(base, fn.exp))
            and product.powers.get(fn.sigmoid(scaled(u, -1)), 0) > 0
        ):
            return product.times([(base, -1), (fn.sigmoid(scaled(u, -1)), -1), (fn.sigmoid(u), 1)])
        if power == 1 and (u := argument(base, fn.sin)) and product.powers.get(fn.cos(u)) == 1:
            return product * Product(HALF, {base: -1, fn.cos(u): -1, fn.sin(scaled(u, 2)): 1})
        if power % 2 == 0 and base.op is Op.ABS:
            return product.times([(base, -power), (base.args[0], power)])
        if power % 2 == 0 and (u := argument(base, fn.sqrt)):
            return product.times([(base, -power), (u, power // 2)])
        if (u := argument(base, fn.sinh)) and product.powers.get(fn.cosh(u)) == -power:
            return product.times([(base, -power), (fn.cosh(u), power), (fn.tanh(u), power)])
        if u := argument(base, fn.exp):
            for other, other_power in product.powers.items():
                if other is not base and (v := argument(other, fn.exp)):
                    joined = fn.exp(total([scaled(u, power), scaled(v, other_power)]))
                    return product.times([(base, -power), (other, -other_power), (joined, 1)])
    return product


def of_call(node: Node) -> Node:
    """A better spelling of the call, or the call itself."""
    function, u = node.value, node.args[0] if node.args else node
    if function.parity and split(u)[0] < 0:
        return scaled(function(scaled(u, -1)), function.parity)
    if function is fn.power:
        return _power(*node.args) or node
    if function is fn.log:
        return _logarithm(u) or node
    if function is fn.log1p and (exponent := argument(u, fn.exp)):
        return fn.softplus(exponent)
    if function is fn.tanh and (exponent := argument(u, fn.softplus)):
        return _tanh_of_softplus(exponent)
    if function is fn.exp:
        return const(1) if u.number == 0 else argument(u, fn.log) or node
    return node


def for_reference(formula: Node) -> Node:
    """The formula for ball arithmetic, in which no precision tells erf(-100) from -1 inside log1p."""

    def rule(node: Node) -> Node | None:
        u = argument(node, fn.log1p)
        whole = u and of_sum(Product.of(const(1)), Product.of(u))
        return select(u < -HALF, of_call(fn.log(whole)), node) if u and whole else None

    return rewrite(formula, rule)


def _tanh_of_softplus(u: Node) -> Node:
    """n / (n + 2) with n = exp(u) * (exp(u) + 2), divided through by exp(2 * u) where that could overflow."""
    e = fn.exp(select(u < 0, u, -u))
    n = select(u < 0, e * (e + 2), 1 + 2 * e)
    return n / (n + select(u < 0, 2, 2 * e * e))


def _power(base: Node, exponent_node: Node) -> Node | None:
    exponent = rational(exponent_node)
    if u := argument(base, fn.exp):
        return fn.exp(u * exponent_node)
    if exponent is not None and abs(exponent) in (HALF, *range(9)):
        result = fn.sqrt(base) if abs(exponent) == HALF else raised(base, int(abs(exponent)))
        return result if exponent >= 0 else 1 / result
    if (
        (excess := beside_one(base))
        and exponent is None
        and Product.of(exponent_node).powers.keys() & Product.of(excess).powers.keys()
    ):
        # (1 + a*x)**(1/a): the exponent grows as the base nears 1, and magnifies the rounding of the sum.
        return select(
            abs(excess) < HALF, fn.exp(exponent_node * fn.log1p(excess)), fn.power(base, exponent_node)
        )
    return None


def _logarithm(u: Node) -> Node | None:
    if excess := beside_one(u):
        return of_call(fn.log1p(excess))
    if exponent := argument(u, fn.exp):
        return exponent
    if logit := argument(u, fn.sigmoid):
        return -fn.softplus(scaled(logit, -1))
    if u.op is Op.ADD:
        a, b = (argument(term, fn.exp) for term in u.args)
        if a and b:
            # With selects, since the kinks of `maximum` and `abs` would show in a second derivative.
            larger, gap = select(a < b, b, a), select(a < b, a - b, b - a)
            return larger + fn.softplus(select(abs(larger) < math.inf, gap, 0))
    return None


def beside_one(node: Node) -> Node | None:
    """`u`, if the node is 1 + u."""
    if node.op in ADDITIVE and node.args[0].number == 1:
        return node.args[1] if node.op is Op.ADD else scaled(node.args[1], -1)
    return None
