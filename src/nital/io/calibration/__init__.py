"""Pixel sizes: one parser per instrument maker, objective presets, and the order of precedence."""
