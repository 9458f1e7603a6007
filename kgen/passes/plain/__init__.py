"""Formulas for the plain route, where an array library runs each step and no lane can be rerun.

Spellings are tried in a model of the library's arithmetic, against exact values, until one keeps the bound.
So the bound is measured on samples here, and not proved. `choose.py` reads from top to bottom.
"""
