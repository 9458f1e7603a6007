"""Runs a wide program in NumPy, bit for bit as templates/wide.h does on a target."""

from collections.abc import Sequence

import numpy as np

from kgen.ir.dtypes import Floats
from kgen.ir.evaluate import evaluate
from kgen.ir.target import Target
from kgen.wide import program as p
from kgen.wide.last_resort import Problem
from kgen.wide.steps import step_kernel


def interpret(
    program: p.Program, columns: Sequence[Floats], target: Target, left_open: list[int] | None
) -> Floats:
    """A row for each result, from a column for each operand and then one for each result's state.

    With `left_open`, the lanes for the last resort are only counted there.
    """
    values, states = _interpreted(program, columns, target)
    if left_open is not None:
        left_open.append(int((states != p.DECIDED).any(axis=0).sum()))
        return values
    points = list(zip(*(column.tolist() for column in columns[: program.operands]), strict=True))
    for place, value in Problem.unpickled(program.problem).solve(points, states.tolist()).items():
        values[place] = value
    return values


def _interpreted(program: p.Program, columns: Sequence[Floats], target: Target) -> tuple[Floats, Floats]:
    results = slice(program.operands, program.operands + program.results)
    slots = np.zeros((program.slots, 4, len(columns[0])))
    slots[: results.start, 0], slots[results, 2] = columns[: results.start], columns[results.start :]
    outcome, lanes = slots[results].copy(), np.arange(len(columns[0]))
    pending = [iter(program.rows[program.entry :])]
    while pending and lanes.size:
        instruction, slot, *operands = next(pending[-1])
        if instruction == p.CALL:
            pending.append(iter(program.rows))
        elif instruction == p.CONSTANT:
            slots[slot] = np.array(program.constants[operands[0]])[:, None]
        elif instruction == p.RETURN:
            pending.pop()
        elif instruction == p.RETURN_IF_DECIDED:
            outcome[:, :, lanes] = slots[results]
            is_open = (slots[results, 2] != p.DECIDED).any(axis=0)
            slots, lanes = slots[:, :, is_open], lanes[is_open]
        else:
            kernel = step_kernel(program.steps[instruction - p.FIRST_STEP], target)
            parts = slots[operands].reshape(-1, lanes.size)
            inputs = {node.value: part for node, part in zip(kernel.inputs, parts, strict=False)}
            slots[slot] = evaluate(kernel.outputs, inputs, target)
    outcome[:, :, lanes] = slots[results]
    return outcome[:, 0], outcome[:, 2]
