"""The instruction sets: their records, their costs, and the choice of operations."""
