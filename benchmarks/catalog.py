"""Each function of the catalog, and some that are not in it, forward and backward beside the peers."""

from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from chart import draw
from formulas import FORMULAS, GROUPS, activation, expected
from harness import SIZES, Table, checked, micro, mismatch, options, prepare, race
from peers import PEERS
from tqdm import tqdm

from kgen.certify.contract import Contract
from kgen.certify.reference import Reference
from kgen.ir.dtypes import DTYPES
from kgen.ir.node import truth
from kgen.runtime.target import current_target

QUICK = ("gelu", "relu3", "serf")
PROBES = 2048


class Row(NamedTuple):
    name: str
    is_backward: bool
    seconds: dict  # by size, then by contender
    errors: dict  # by contender

    @property
    def title(self):
        return f"{self.name} {'backward' if self.is_backward else 'forward'}"

    def speedup(self, size):
        times = self.seconds[size]
        return min(times[peer] for peer in PEERS if peer in times) / times["kgen"]


def worst_errors(f, is_backward, contenders, size, dtype):
    """In the contract's units, against exact values, on inputs from 1e-4 to 20 of either sign."""
    random = np.random.default_rng(0)
    sizes = np.concatenate([random.uniform(0, 20, PROBES // 2), 10 ** random.uniform(-4, 1, PROBES // 2)])
    columns = [random.permutation(sizes) * random.choice([-1, 1], PROBES) for _ in f.required]
    columns = [column.astype(dtype) for column in columns]
    defaults = {name: value for name, value in f.definition.defaults.items() if name not in f.required}
    (formula,) = (f.grad if is_backward else f).bind(**defaults).formulas
    points = {name: column.astype(np.float64) for name, column in zip(f.required, columns, strict=True)}
    exact = Reference(formula, truth(False)).sample(points, Contract(DTYPES[dtype], order=is_backward))
    columns = [np.ones(PROBES, dtype)] * is_backward + columns

    def results(contender):  # in arrays of a size that is timed, for which the compilers have a kernel
        for start in range(0, PROBES, size):
            got = contender(*(np.resize(column[start:], size) for column in columns))()
            yield np.array(np.asarray(got[0] if isinstance(got, tuple) else got)[:PROBES])

    got = {label: np.concatenate(list(results(each)))[:PROBES] for label, each in contenders.items()}
    return {label: exact.errors(values).max() for label, values in got.items()}


def measure(name, is_backward, peers, args):
    f = activation(name)
    ours = f.approximate(args.tolerance) if args.tolerance else f
    contenders = {"kgen": lambda *arrays: partial(ours.vjp if is_backward else ours, *arrays)}
    contenders |= {label: made for label in peers if (made := PEERS[label](name, is_backward, args.dtype))}
    random, row = np.random.default_rng(1), Row(name, is_backward, {}, {})
    for size in args.sizes:
        arrays = [random.uniform(-1, 1, size)] * is_backward
        arrays += [random.normal(0, args.spread, size), *random.normal(0, 1, (len(f.required) - 1, size))]
        arrays = [array.astype(args.dtype) for array in arrays]
        want = expected(name, is_backward, arrays)
        calls = {label: contender(*arrays) for label, contender in contenders.items()}
        # This shows that all compute the same function. How well they do is for `worst_errors`.
        checked(f"kgen's {row.title}", calls["kgen"], want, 2 * (args.tolerance or 0) + 1e-5)
        for label in calls.keys() - {"kgen"} if args.spread <= 1 else ():  # further out, peers overflow
            if found := mismatch(f"{label}'s {row.title}", calls[label], want, 1e-3):
                tqdm.write(f"- {found}. It is timed all the same.")
        floor = partial(np.multiply, *arrays[:2]) if len(arrays) > 1 else arrays[0].copy
        row.seconds[size] = race(calls | {"floor": floor}, rounds=15 if size < 10**6 else 5)
    row.errors.update(worst_errors(f, is_backward, contenders, min(args.sizes), args.dtype))
    return row


def report(rows, size, peers, args):
    labels = ["kgen", *peers]
    setting = f"{size:,} {args.dtype} of spread {args.spread:g} on {current_target()}"
    setting += f", within {args.tolerance:g}" if args.tolerance else ""
    table = Table(f"{setting}: microseconds (worst error in units)", "", *labels, "Floor", "Speed-up")
    for row in rows:
        times = row.seconds[size]
        cells = [
            f"{micro(times[who])} ({error_text(row.errors[who])})" if who in times else "" for who in labels
        ]
        table.row(row.title, *cells, micro(times["floor"]), f"{row.speedup(size):.2f}")


def error_text(units):
    return (
        f"{units:.1f}" if units < 10 else f"{units:.0f}" if units < 1e4 else f"{units:.0e}".replace("+0", "")
    )


def summarize(rows, sizes):
    columns = "Elements", "Geometric mean", "Least", "Rows that kgen loses"
    table = Table("Speed-up over the fastest peer of each row", "Group", *columns)
    for group, names in GROUPS.items():
        for size in sizes:
            if ratios := {row.title: row.speedup(size) for row in rows if row.name in names}:
                mean, least = geometric_mean(ratios.values()), min(ratios.values())
                lost = ", ".join(f"{title} ({ratio:.2f})" for title, ratio in ratios.items() if ratio < 1)
                table.row(group, f"{size:,}", f"{mean:.2f}", f"{least:.2f}", lost or "none")


def main():
    parser = options(__doc__)
    parser.add_argument("names", nargs="*", help=f"functions, or the groups {', '.join(GROUPS)}")
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    parser.add_argument("--spread", type=float, default=1, help="the standard deviation of the inputs")
    parser.add_argument("--tolerance", type=float, help="time f.approximate(TOLERANCE)")
    parser.add_argument("--avx2", action="store_true", help="hold kgen and the peers to AVX2")
    parser.add_argument("--without", nargs="+", default=[], choices=PEERS, help="peers to leave out")
    parser.add_argument("--chart", metavar="FILE", help="draw the middle size into this image")
    args = parser.parse_args()
    names = [name for word in args.names for name in GROUPS.get(word, [word])]
    if unknown := [name for name in names if name not in FORMULAS]:
        parser.error(f"no formula named {', '.join(unknown)}. There are: {' '.join(FORMULAS)}")
    prepare(avx2=args.avx2)
    names = names or (QUICK if args.quick else FORMULAS)
    middle = sorted(args.sizes)[len(args.sizes) // 2]
    args.sizes = [middle] if args.quick else args.sizes
    # These two have no setting that holds them to AVX2.
    peers = [peer for peer in PEERS if peer not in args.without + ["ONNX Runtime", "XNNPACK"] * args.avx2]

    np.seterr(all="ignore")
    passes = [(name, is_backward) for name in names for is_backward in (False, True)]
    rows = [measure(*each, peers, args) for each in tqdm(passes, leave=False, disable=None)]
    for size in args.sizes:
        report(rows, size, peers, args)
    summarize(rows, args.sizes)
    if args.chart:
        draw(rows, middle, f"{middle:,} {args.dtype}, one core, {current_target()}", args.chart)


if __name__ == "__main__":
    main()
