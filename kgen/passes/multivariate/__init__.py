"""Formulas of several operands: find their parts of one variable, sample them, and repair the rest."""
