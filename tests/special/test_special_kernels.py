"""Special functions through the whole compiler: textbook forms, calls on arrays, and exports."""

import numpy as np
import pytest
import scipy.special as sc
from codegen_programs import differing
from exported_programs import build, calls_of, operands, results, write_main
from flint import arb

import kgen
from kgen.numerics.balls import precision


def textbook(a, b, phi, k, u):
    return (
        kgen.log(kgen.gamma(a)),
        kgen.gamma(a) / kgen.gamma(b),
        kgen.lgamma(b + phi) - kgen.lgamma(phi),
        kgen.i1(k) / kgen.i0(k),
        kgen.lambertw(kgen.exp(u)),
        kgen.log(kgen.ndtr(-u)),
    )


def test_textbook_forms_stay_right_where_their_steps_overflow_or_cancel():
    point = 300, 298.5, 1e12, 1e4, 1000
    with precision(300):
        a, b, phi, k, u = map(arb, point)
        wanted = [a.lgamma(), a.gamma() / b.gamma(), (b + phi).lgamma() - phi.lgamma()]
        wanted += [k.bessel_i(1) / k.bessel_i(0), u.exp().lambertw(), ((u / arb(2).sqrt()).erfc() / 2).log()]
    np.testing.assert_allclose(kgen.activation(textbook)(*point), list(map(float, wanted)), rtol=5e-13)


def test_the_logarithm_of_a_product_of_gammas_is_right_for_either_sign_and_any_size():
    f = kgen.activation(lambda a, b, c: kgen.log(c * kgen.gamma(a) / kgen.gamma(b)))
    a, b, c = np.reshape(np.meshgrid([-2.5, -1.5, 3.5, 400], [-0.5, 5.0], [-2.0, 3.0]), (3, -1))
    is_positive = sc.gammasgn(a) * sc.gammasgn(b) * c > 0
    wanted = [sc.gammaln(a) - sc.gammaln(b) + np.log(abs(c)), sc.digamma(a)]
    np.testing.assert_allclose(f.value_and_grad(a, b, c), np.where(is_positive, wanted, np.nan), rtol=1e-12)
    assert "100.000% take the fast path" in f.explain(400.0, 5.0, 3.0)


def test_the_functions_compute_outside_a_formula():
    x = np.float32([0.5, -2.5, 7])
    np.testing.assert_allclose(kgen.polygamma(1, x), sc.polygamma(1, x).astype(x.dtype), 1e-6, strict=True)
    assert kgen.gamma(6) == 120


@pytest.mark.parametrize("cross", [False, True])
def test_an_export_gives_the_same_bits_on_each_target(tmp_path, cross):
    """Both have tables or fits, and a rare path in float64 that stands as a subroutine."""
    functions = [
        kgen.activation(lambda x: kgen.lgamma(x), name="a"),
        kgen.activation(lambda x: kgen.j1(x), name="b"),
    ]
    calls = calls_of(functions, ["float32"], grad=False)
    kgen.export(functions, tmp_path, dtypes=["float32"], grad=False)
    write_main(tmp_path, calls)
    data = operands([0, -3, np.inf, -np.inf, np.nan, 1e30, -1e30, 1e-40, 1e6])
    for target, command in build(tmp_path, "g++", ["-O2"], cross).items():
        for call, got in results(command, calls, data):
            assert not differing(got, call.expected(target, data)).any(), (call.symbol, target)
