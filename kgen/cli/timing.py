"""Side-by-side timing, for `kgen bench` and the benchmarks."""

import math
import timeit
from collections.abc import Callable, Mapping

_TURN = 2e-3  # seconds


def race(calls: Mapping[str, Callable[[], object]], rounds: int = 15) -> dict[str, float]:
    """The least seconds a call of each. They take short turns, so a busy spell hits all alike."""
    timers = {label: timeit.Timer(call) for label, call in calls.items()}
    # The first call may compile, so it is the quicker of two that sets the length of a turn.
    counts = {label: math.ceil(_TURN / min(timer.repeat(2, 1))) for label, timer in timers.items()}
    turns = [
        {label: timer.timeit(counts[label]) / counts[label] for label, timer in timers.items()}
        for _ in range(rounds)
    ]
    return {label: min(turn[label] for turn in turns) for label in calls}
