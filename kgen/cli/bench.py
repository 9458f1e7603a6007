"""Times an activation beside its peers."""

import os
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

import kgen
from kgen.api.activation import Activation
from kgen.cli.peers import PEERS, contenders, settings
from kgen.cli.timing import race
from kgen.errors import KgenError
from kgen.ir.dtypes import DType


def one_thread() -> None:
    """Each peer at its best on one thread."""
    os.environ.update(settings(threads=1), JAX_ENABLE_X64="1", JAX_PLATFORMS="cpu", PJRT_NPROC="1")
    kgen.set_num_threads(1)


def measure(
    f: Activation, dtype: DType, size: int, is_backward: bool, only: Collection[str]
) -> dict[str, float]:
    """Seconds a call, on normally distributed operands. Every call allocates its results."""
    wanted = [peer for peer in PEERS if not only or peer.lower() in map(str.lower, only)]
    if len(wanted) < len({peer.lower() for peer in only}):
        raise KgenError(f"The peers are {', '.join(PEERS)}, not {', '.join(only)}.")
    if not f.required:
        raise KgenError(f"{f.name} has no operand without a default, so there is no array to time it on.")
    count = len(f.required) + len(f.formulas) * is_backward
    arrays = list(np.random.default_rng(0).standard_normal((count, size), dtype.numpy))
    calls = {"kgen": partial(f.vjp if is_backward else f, *arrays)}
    with np.errstate(all="ignore"):
        peers = {label: prepare(*arrays) for label, prepare in contenders(f, dtype, is_backward, wanted)}
        return race({**calls, **peers})


def table(times: Mapping[str, Mapping[str, Mapping[str, float]]]) -> str:
    rows = {f"{name} {direction}": row for name, passes in times.items() for direction, row in passes.items()}
    labels = list(dict.fromkeys(label for row in rows.values() for label in row))
    width = max(map(len, rows))
    lines = [" " * width + "".join(f"{label:>15}" for label in [*labels, "speed-up"])]
    for title, row in rows.items():
        cells = [f"{row[label] * 1e6:.2f}" if label in row else "" for label in labels]
        peers = [seconds for label, seconds in row.items() if label != "kgen"]
        cells.append(f"{min(peers) / row['kgen']:.2f}x" if peers else "")
        lines.append(title.ljust(width) + "".join(f"{cell:>15}" for cell in cells))
    return "\n".join(lines)
