"""What values a node can take."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Range:
    """A closed interval that holds every value other than NaN."""

    low: float = -math.inf
    high: float = math.inf

    def within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high
