"""Fuzzers for the accuracy contract."""
