"""The special functions under other libraries' names, and those that are written in terms of them."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Real
from operator import mul
from typing import Any

from kgen import functions as fn
from kgen.errors import KgenError
from kgen.frontend.spellings import spelled
from kgen.frontend.vocabulary import ONE, ZERO
from kgen.functions import special
from kgen.functions.special import gamma, lgamma, log_ndtr, ndtr, ndtri
from kgen.functions.special.common import is_negative_whole
from kgen.functions.special.gammas import is_gamma_negative
from kgen.functions.special.normal import density
from kgen.ir.function import Function
from kgen.ir.node import Node, equal, select

_MOST_FACTORS = 16


def _register(record: Function, *names: str) -> None:
    def operation(x: Node) -> Node:
        return record(x)

    spelled(*names)(operation)


def _in_scipy(names: str) -> list[str]:
    """PyTorch's and JAX's `special` modules follow SciPy's."""
    return [f"scipy.special.{name}" for name in names.split()]


for _record in special.RECORDS.values():
    _register(_record, *_record.spellings)

# PyTorch takes these for constants when it differentiates.
WITHOUT_SLOPE_IN_PYTORCH = {
    **{record: f"bessel_{record}" for record in (special.j0, special.j1, special.y0, special.y1)},
    **{record: f"modified_bessel_{record}" for record in (special.i0, special.i1, special.k0, special.k1)},
    special.k0e: "scaled_modified_bessel_k0",
    special.k1e: "scaled_modified_bessel_k1",
}
for _record, _name in WITHOUT_SLOPE_IN_PYTORCH.items():
    _register(_record, f"torch.special.{_name}")


# Families.


def _whole(order: Any) -> int | None:
    number = order.number if isinstance(order, Node) else order
    return int(number) if isinstance(number, Real) and number % 1 == 0 else None  # type: ignore[call-overload]


def _shown(order: Any) -> str:
    number = order.number if isinstance(order, Node) else order
    return f"the order {float(number):g}" if isinstance(number, Real) else "an order that is no constant"


def polygamma_order(n: Any) -> int:
    order = _whole(n)
    if order is None or order < 0:
        raise KgenError(f"calls polygamma with {_shown(n)}. It takes a constant whole number from 0 upwards")
    return order


@spelled("scipy.special.polygamma", "torch.polygamma", "jax.lax.polygamma", "sympy.polygamma")
def _polygamma(n: Node, x: Node) -> Node:
    return special.polygamma(polygamma_order(n))(x)


spelled("torch.Tensor.polygamma")(lambda x, n: _polygamma(n, x))
_register(special.digamma, "torch.digamma", "sympy.digamma")
_register(special.polygamma(1), "sympy.trigamma")


def _bessel(family: Sequence[Function], reflection: int, *names: str) -> None:
    """Order -1 is `reflection` times order 1."""

    def operation(v: Node, z: Node) -> Node:
        order = _whole(v)
        if order not in (-1, 0, 1) or order is None:
            raise KgenError(
                f"calls a Bessel function with {_shown(v)}, and kgen has the orders 0 and 1: "
                f"{family[0].name} and {family[1].name}"
            )
        return family[order](z) if order >= 0 else reflection * family[1](z)

    spelled(*names)(operation)


_bessel(special.BESSELS["besselj"], -1, "sympy.besselj", *_in_scipy("jv jn"))
_bessel(special.BESSELS["bessely"], -1, "sympy.bessely", *_in_scipy("yv yn"))
_bessel(special.BESSELS["besseli"], 1, "sympy.besseli", *_in_scipy("iv"))
_bessel(special.BESSELS["besselk"], 1, "sympy.besselk", *_in_scipy("kv kn"))
_bessel((special.i0e, special.i1e), 1, *_in_scipy("ive"))
_bessel((special.k0e, special.k1e), 1, *_in_scipy("kve"))


@spelled("scipy.special.lambertw", "sympy.LambertW")
def _lambertw(z: Node, k: Node = ZERO) -> Node:
    if k is not ZERO:
        raise KgenError("calls lambertw on a branch other than k=0, and kgen has only that one")
    return special.lambertw(z)


# From gamma.


def _is_pole(x: Node) -> Node:
    return is_negative_whole(x) | equal(x, 0)


@spelled("scipy.special.rgamma")
def _reciprocal_gamma(x: Node) -> Node:
    return select(is_negative_whole(x), ZERO, 1 / gamma(x))


@spelled("sympy.binomial")
def _sympy_binomial(n: Node, k: Node) -> Node:
    """For a small constant k it is a polynomial, at negative whole numbers too."""
    count = _whole(k)
    if count is None or not 0 <= count <= _MOST_FACTORS:
        return _binomial(n, k)
    return reduce(mul, [n - step for step in range(count)], ONE) / math.factorial(count)


@spelled("scipy.special.binom")
def _binomial(n: Node, k: Node) -> Node:
    beyond = select(is_negative_whole(n), math.nan, ZERO)
    return select(_is_pole(k + 1) | _is_pole(n - k + 1), beyond, _by_factorials(n, k))


def _by_factorials(n: Node, k: Node) -> Node:
    return gamma(n + 1) / (gamma(k + 1) * gamma(n - k + 1))


@spelled("scipy.special.comb", "math.comb")
def _combinations(N: Node, k: Node) -> Node:
    return select((k < 0) | (k > N), ZERO, _by_factorials(N, k))


spelled("sympy.factorial", "math.factorial")(lambda n: gamma(n + 1))
spelled("scipy.special.factorial")(lambda n: select(n < 0, ZERO, gamma(n + 1)))
spelled("scipy.special.gammasgn")(
    lambda x: select(is_negative_whole(x), math.nan, select(is_gamma_negative(x), -ONE, ONE))
)
spelled("scipy.special.betaln")(lambda a, b: lgamma(a) + lgamma(b) - lgamma(a + b))
spelled("scipy.special.beta", "sympy.beta")(lambda a, b: gamma(a) * gamma(b) * _reciprocal_gamma(a + b))


# Entropies and power transforms, with SciPy's values at the edges.


@spelled("scipy.special.entr")
def _entropy(x: Node) -> Node:
    return select(x < 0, -math.inf, select(equal(x, 0), ZERO, -x * fn.log(x)))


def _divergence(inside: Callable[[Node, Node], Node], at_zero: Callable[[Node], Node]) -> Callable[..., Node]:
    return lambda x, y: select(
        (x > 0) & (y > 0), inside(x, y), select(equal(x, 0) & (y >= 0), at_zero(y), math.inf)
    )


def _box_cox(logarithm: Node, power: Node) -> Node:
    return select(equal(power, 0), logarithm, fn.expm1(power * logarithm) / power)


spelled("scipy.special.rel_entr")(_divergence(lambda x, y: x * fn.log(x / y), lambda y: ZERO))
spelled("scipy.special.kl_div")(_divergence(lambda x, y: x * fn.log(x / y) - x + y, lambda y: y))
spelled("scipy.special.xlog1py")(lambda x, y: select(equal(x, 0), ZERO, x * fn.log1p(y)))
spelled("scipy.special.boxcox")(lambda x, lmbda: _box_cox(fn.log(x), lmbda))
spelled("scipy.special.boxcox1p")(lambda x, lmbda: _box_cox(fn.log1p(x), lmbda))
spelled("scipy.special.erfcinv", "sympy.erfcinv")(lambda y: -ndtri(y / 2) / fn.sqrt(2))


# The normal distribution.


def _normal(name: str, standard: Callable[[Node, Node], Node]) -> None:
    """`standard` takes the standard score and the scale."""

    def operation(x: Node, loc: Node = ZERO, scale: Node = ONE) -> Node:
        return select(scale > 0, standard((x - loc) / scale, scale), math.nan)

    spelled(f"scipy.stats.norm.{name}", f"jax.scipy.stats.norm.{name}")(operation)


def _quantile(name: str, sign: int) -> None:
    def operation(q: Node, loc: Node = ZERO, scale: Node = ONE) -> Node:
        return select(scale > 0, loc + sign * scale * ndtri(q), math.nan)

    spelled(f"scipy.stats.norm.{name}", f"jax.scipy.stats.norm.{name}")(operation)


_normal("pdf", lambda z, scale: density(z) / scale)
_normal("logpdf", lambda z, scale: -(z * z) / 2 - fn.log(scale * fn.sqrt(2 * fn.pi())))
_normal("cdf", lambda z, scale: ndtr(z))
_normal("logcdf", lambda z, scale: log_ndtr(z))
_normal("sf", lambda z, scale: ndtr(-z))
_normal("logsf", lambda z, scale: log_ndtr(-z))
_quantile("ppf", 1)
_quantile("isf", -1)
