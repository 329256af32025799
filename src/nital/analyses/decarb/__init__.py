"""Measure the depth of decarburisation at the surface of a steel."""
