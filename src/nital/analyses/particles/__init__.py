"""Particles of any kind: count, size distribution, shape and spacing."""
