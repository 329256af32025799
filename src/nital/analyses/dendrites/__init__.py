"""Measure the secondary dendrite arm spacing of a casting."""
