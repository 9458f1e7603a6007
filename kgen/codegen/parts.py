"""Cuts a long run of steps into parts, since a compiler takes more than linear time over one function."""

from collections.abc import Sequence

from kgen.codegen.schedule import Branch, Step, operands
from kgen.ir.ops import Op

# In operations. Values cross from part to part through memory, so the usual path is cut only if very long.
_LONGEST_USUAL, _LONGEST_RARE, _LONGEST_PART = 4000, 1000, 400


def parts(steps: Sequence[Step], is_rare: bool) -> list[Sequence[Step]]:
    """None if the steps can stay where they are. A rerun is not parted from its results."""
    sizes = list(map(_size, steps))
    if sum(sizes) <= (_LONGEST_RARE if is_rare else _LONGEST_USUAL):
        return []
    last_use = {node: i for i, step in enumerate(steps) for node in operands(step) if node.op is Op.RERUN}
    starts, size, held_until = [0], 0, 0
    for i, step in enumerate(steps):
        if size + sizes[i] > _LONGEST_PART and i > held_until:
            starts.append(i)
            size = 0
        size += sizes[i]
        held_until = max(held_until, 0 if isinstance(step, Branch) else last_use.get(step, 0))
    return [steps[start:end] for start, end in zip(starts, [*starts[1:], len(steps)], strict=True)]


def _size(step: Step) -> int:
    """A long branch is cut up in its turn, which leaves its selects."""
    if not isinstance(step, Branch):
        return 1
    return len(step.nodes) + (step.size if step.size <= _LONGEST_RARE else 0)
