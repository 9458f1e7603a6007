"""Proposes fast forms for a function of one variable. Every heuristic is here."""
