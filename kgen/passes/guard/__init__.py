"""The guarded path: a formula step by step, with a bound on its error, and wider reruns where that fails."""

from kgen.passes.guard.tiers import Guarded, Task, guarded, guarded_tasks

__all__ = ["Guarded", "Task", "guarded", "guarded_tasks"]
