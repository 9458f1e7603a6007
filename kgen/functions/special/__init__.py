"""A record for each special function, by family."""

from kgen.functions.special.bessel_i import i0, i0e, i1, i1e
from kgen.functions.special.bessel_jy import j0, j1, y0, y1
from kgen.functions.special.bessel_k import k0, k0e, k1, k1e
from kgen.functions.special.common import RECORDS
from kgen.functions.special.differences import digamma_difference as digamma_difference
from kgen.functions.special.gammas import gamma, lgamma
from kgen.functions.special.lambert import lambertw, wrightomega
from kgen.functions.special.normal import erfcx, log_ndtr, ndtr
from kgen.functions.special.polygammas import POLYGAMMAS, digamma, polygamma
from kgen.functions.special.quantiles import erfinv, ndtri

__all__ = [
    "BESSELS",
    "POLYGAMMAS",
    "RECORDS",
    "digamma",
    "erfcx",
    "erfinv",
    "gamma",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "j0",
    "j1",
    "k0",
    "k0e",
    "k1",
    "k1e",
    "lambertw",
    "lgamma",
    "log_ndtr",
    "ndtr",
    "ndtri",
    "polygamma",
    "wrightomega",
    "y0",
    "y1",
]

# By SymPy's names, each with its orders 0 and 1.
BESSELS = {"besseli": (i0, i1), "besselj": (j0, j1), "besselk": (k0, k1), "bessely": (y0, y1)}
# Higher derivatives of Bessel functions cancel in balls, so Taylor models of them are slow and blunt.
NOT_WORTH_A_FIT = {j0, j1, y0, y1, i0, i1, i0e, i1e, k0, k1, k0e, k1e}
NOT_WORTH_A_FIT |= {RECORDS[name] for name in ("log_i0", "i0e_less_i1e", "i1e_over_x", "k1e_less_k0e")}
