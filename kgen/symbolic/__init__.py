"""Exact rewriting of formulas: simplification, derivatives, conditionals and series."""
