"""kgen's own error and its one warning."""


class KgenError(Exception):
    """A formula, a model or a build that kgen cannot handle. The message names the cause and the fix."""


class AccuracyWarning(UserWarning):
    """A kernel misses the accuracy contract somewhere, and no remedy helped."""
