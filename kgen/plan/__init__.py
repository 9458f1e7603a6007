"""From a formula, or a plan for one, to machine operations."""
