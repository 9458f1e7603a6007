"""Which instruction set to compile for."""

import os

from numpy._core._multiarray_umath import __cpu_features__

from kgen.errors import KgenError
from kgen.ir.target import Target
from kgen.targets.records import EXPORT_TARGETS, TARGETS


def runnable_targets() -> list[Target]:
    """Those that this CPU has, the best first. NumPy has asked both the CPU and the operating system."""
    return [target for target in TARGETS.values() if all(map(__cpu_features__.get, target.needs))]


def current_target() -> Target:
    return runnable_target(None)


def target_named(target: str | Target | None) -> Target:
    """Any target, whether it runs here or not. None is KGEN_TARGET, or else the best that this CPU has."""
    if isinstance(target, Target):
        return target
    name = target or os.environ.get("KGEN_TARGET", "").strip().lower() or runnable_targets()[0].name
    if name not in TARGETS:
        origin = "" if target else " (from KGEN_TARGET)"
        fault = (
            f"Only exports have the target {name!r}"
            if name in EXPORT_TARGETS
            else f"There is no target {name!r}"
        )
        raise KgenError(f"{fault}{origin}. The targets are: {', '.join(TARGETS)}.")
    return TARGETS[name]


def runnable_target(target: str | Target | None) -> Target:
    chosen, runnable = target_named(target), runnable_targets()
    if chosen not in runnable:
        raise KgenError(
            f"This CPU cannot run the target {chosen}. It runs: {', '.join(map(str, runnable))}. "
            f"Name one of those{'' if target else ' in KGEN_TARGET, or unset it'}."
        )
    return chosen
