"""Formulas of several operands: reduce them to functions of one variable, sample them, and repair the rest."""
