"""Quantities, specimens, limits, verdicts and the stored result."""
