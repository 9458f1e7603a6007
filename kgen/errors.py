"""kgen's own error and its one warning."""

from contextvars import ContextVar

# Tracing sets a list here, to learn of the refusals that a user's `except` swallows.
raised: ContextVar["list[KgenError] | None"] = ContextVar("raised", default=None)


class KgenError(Exception):
    """A formula, a model or a build that kgen cannot handle. The message names the cause and the fix."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if (errors := raised.get()) is not None:
            errors.append(self)


class AccuracyWarning(UserWarning):
    """An export or a stream model misses the accuracy contract where the JIT would take its last resort."""
