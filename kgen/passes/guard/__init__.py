"""The guarded path: a formula step by step, with a bound on its error, and wider reruns where that fails."""

from kgen.passes.guard.attempts import Factor, Task, is_tight
from kgen.passes.guard.tiers import Guarded, guarded, guarded_tasks

__all__ = ["Factor", "Guarded", "Task", "guarded", "guarded_tasks", "is_tight"]
