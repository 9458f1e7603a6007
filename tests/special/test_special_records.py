"""The mathematics in each special record, and the ways into and out of formulas."""

import itertools
import math
import pickle

import numpy as np
import pytest
import scipy.special as sc
import scipy.stats
import sympy
from flint import arb
from special_samples import RECORDS

import kgen
from kgen import functions as fn
from kgen.functions import special
from kgen.ir.graph import walk
from kgen.ir.node import var
from kgen.ir.ops import Op
from kgen.ir.ranges import Range
from kgen.numerics.balls import evaluate, precision
from kgen.symbolic.differentiate import differentiate
from kgen.symbolic.stabilize import stabilize

X, Y = var("x"), var("y")
NUMBERS = [sign * size for size in (1e-9, 0.31, 0.83, 1.27, 2.9, 7.13, 33.3) for sign in (1, -1)]
each_record = pytest.mark.parametrize("record", RECORDS, ids=repr)


@pytest.fixture(autouse=True)
def ample_precision():
    with precision(500):
        yield


def points(record):
    return [arb(x) for x in NUMBERS if record.exact(arb(x)).is_finite()]


def value(node, x, y=0):
    return evaluate([node], {"x": [arb(x)], "y": [arb(y)]})[node][0]


def calls(node):
    return {each.value.name for each in walk([node]) if each.op is Op.CALL and each.variables}


@pytest.mark.parametrize("record", [each for each in RECORDS if each is not special.POLYGAMMAS[-1]], ids=repr)
def test_three_derivatives_match_differences(record):
    formula, step = record(X), arb(2) ** -100
    for _ in range(3):
        derivative = differentiate(formula, "x")
        for x in points(record)[:9]:
            slope = (value(formula, x + step) - value(formula, x - step)) / (2 * step)
            assert abs(value(derivative, x) - slope) < 1e-30 * abs(slope) + 1e-80, x
        formula = derivative


@each_record
def test_definitions_domains_parities_and_ranges(record):
    assert len(points(record)) >= 3
    for x in map(arb, NUMBERS):
        wanted = record.exact(x)
        assert bool(record.undefined and value(record.undefined(X), x)) != wanted.is_finite(), x
    for x in points(record):
        wanted = record.exact(x)
        if record.definition:
            assert abs(value(record.definition(X), x) - wanted) < 1e-60 * abs(wanted), x
        if record.parity:
            assert record.exact(-x).overlaps(record.parity * wanted)
        for span in (Range(float(x), float(x)), Range(float(x)), Range(high=float(x)), Range(-40, 40)):
            claimed = record.range(span)
            assert not (wanted < claimed.low or wanted > claimed.high), (x, span)


@each_record
def test_exact_takes_any_ball(record):
    huge = arb(2) ** 4096
    with precision(64):
        for x in (huge, -huge, 1 / huge, arb(0), arb(0, 1), arb(5, 1)):
            assert isinstance(record.exact(x), arb)
        assert not record.exact(arb.nan()).is_finite()
    for middle, share in itertools.product([0.03, 0.3, 0.8, 2.1, 5, 17, 2000, -0.2, -4.5], [1e-6, 0.09]):
        ball = record.exact(arb(middle, abs(middle) * share))
        for side in (-0.999, 0.999):
            inside = record.exact(arb(middle) * (1 + side * share))
            assert not ball.is_finite() or ball.overlaps(inside), (middle, share)


@pytest.mark.parametrize(
    "written, stable",
    [
        (fn.log(special.gamma(X)), {"lgamma", "floor"}),
        (fn.log(special.ndtr(X)), {"log_ndtr"}),
        (fn.log(1 - special.ndtr(X)), {"log_ndtr"}),
        (fn.log(special.i0(X)), {"log_i0"}),
        (fn.log(special.k1(X)), {"log", "k1e"}),
        (special.i1(X) / special.i0(X), {"i0e", "i1e"}),
        (3 * X * special.k0(X) / (special.k1(X) * (X + 1)), {"k0e", "k1e"}),
        (special.lambertw(fn.exp(X)), {"wrightomega"}),
        (special.lambertw(3 * fn.exp(X)), {"wrightomega"}),
        (special.lambertw(-fn.exp(X) / 9), {"lambertw", "exp"}),
        (special.erfinv(2 * X - 1), {"ndtri"}),
        (special.erfinv(1 - X), {"ndtri"}),
    ],
)
def test_textbook_forms_are_respelt_exactly(written, stable):
    assert calls(stabilize(written)) == stable
    for x in (0.2, 0.9):
        assert abs(value(stabilize(written), x) - value(written, x)) < 1e-100


ONE = "gamma gammaln digamma psi erfinv erfcinv erfcx ndtr ndtri log_ndtr wrightomega entr factorial rgamma"
ONE += " gammasgn i0 i1 i0e i1e j0 j1 y0 y1 k0 k1 k0e k1e"
TWO = "betaln beta xlog1py boxcox boxcox1p rel_entr kl_div binom comb"


def assert_traces(function, reference):
    [formula] = kgen.activation(function).formulas
    for point in [(0.625, 0.25), (0.375, 1.5)]:
        assert float(value(formula, *point)) == pytest.approx(reference(*point), rel=1e-12)


@pytest.mark.parametrize("library", ["scipy", "torch", "jax.scipy"])
def test_the_special_modules_trace(library):
    module = pytest.importorskip(f"{library}.special")

    def of_two(module, name):
        function = getattr(module, name)
        return (lambda x, y: function(x, y)) if name in TWO.split() else (lambda x, y: function(x))

    names = [name for name in f"{ONE} {TWO}".split() if hasattr(module, name)]
    assert len(names) > 10
    for name in names:
        assert_traces(of_two(module, name), of_two(sc, name))


@pytest.mark.parametrize("library", ["scipy", "jax.scipy"])
@pytest.mark.parametrize("name", ["pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf"])
def test_the_normal_distribution_traces(library, name):
    norm = pytest.importorskip(f"{library}.stats").norm
    reference = getattr(scipy.stats.norm, name)
    assert_traces(lambda x, y: getattr(norm, name)(x, 0.25, scale=y), lambda x, y: reference(x, 0.25, y))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: math.gamma(x) + math.lgamma(y),
        lambda x, y: sc.lambertw(x).real + np.i0(y),
        lambda x, y: sc.polygamma(2, x) + sc.jv(-1, y) + sc.yn(0, x) + sc.ive(1, y) + sc.kn(1, x),
    ],
)
def test_other_spellings_trace(function):
    assert_traces(function, function)


def test_pytorchs_own_spellings_trace():
    torch = pytest.importorskip("torch")
    assert_traces(
        lambda x, y: torch.polygamma(1, x) + y.polygamma(2) + x.lgamma() + y.digamma() + x.erfinv(),
        lambda x, y: sc.polygamma([1, 2], [x, y]).sum() + sc.gammaln(x) + sc.psi(y) + sc.erfinv(x),
    )
    assert_traces(
        lambda x, y: y * torch.special.bessel_y1(x) * torch.special.modified_bessel_k0(y),
        lambda x, y: y * sc.y1(x) * sc.k0(y),
    )


@pytest.mark.parametrize("name", ["entr", "rel_entr", "kl_div", "xlog1py", "boxcox", "binom", "factorial"])
def test_scipys_values_at_the_edges(name):
    function, count = getattr(sc, name), getattr(getattr(sc, name), "nin", 1)
    [formula] = kgen.activation(lambda x, y: function(*(x, y)[:count])).formulas
    compared = 0
    for point in [(0, 0), (0, 2), (2, 0), (3, 5), (5, 2), (-1, 2), (2, -1), (0, -1)]:
        if (got := value(formula, *point)).is_finite() or np.isinf(float(got)):
            assert float(got) == pytest.approx(function(*map(float, point[:count])), rel=1e-14), point
            compared += 1
    assert compared >= 4


@each_record
def test_a_record_goes_to_sympy_and_back_and_pickles(record):
    from kgen.frontend import Definition

    f = kgen.Activation(Definition("f", None, ("x",), {}, (record(X),)))
    assert pickle.loads(pickle.dumps(f)).formulas == f.formulas
    wanted = record.exact(arb(0.625))
    assert float(f.expr.subs("x", 0.625)) == pytest.approx(float(wanted), rel=1e-12)
    assert abs(value(kgen.activation(f.expr).formulas[0], 0.625) / wanted - 1) < 1e-100


def test_sympys_own_functions_trace():
    x = sympy.Symbol("x")
    written = (
        sympy.binomial(x + 4, x)
        + sympy.factorial(x) * sympy.trigamma(x)
        + sympy.beta(x, 2)
        + sympy.erfcinv(x)
    )
    wanted = sc.binom(4.5, 0.5) + sc.gamma(1.5) * sc.polygamma(1, 0.5) + sc.beta(0.5, 2) + sc.erfcinv(0.5)
    assert float(value(kgen.activation(written).formulas[0], 0.5)) == pytest.approx(wanted, rel=1e-14)
    assert value(kgen.activation(sympy.binomial(x, 3)).formulas[0], -2) == -4


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: sc.jv(2, x), "order 2, and kgen has the orders 0 and 1: j0 and j1"),
        (lambda x: sympy.besselk(0.5, x), "order 0.5.*k0 and k1"),
        (lambda x: sc.iv(x, 1.0), "no constant"),
        (lambda x: kgen.polygamma(x, x), "no constant"),
        (lambda x: kgen.polygamma(-1, x), "order -1"),
        (lambda x: sc.polygamma(1.5, x), "order 1.5"),
        (lambda x: kgen.polygamma(99, x), "orders up to"),
        (lambda x: sc.lambertw(x, -1), "branch"),
    ],
)
def test_what_kgen_lacks_is_named(function, message):
    with pytest.raises(kgen.KgenError, match=message):
        kgen.activation(function)
