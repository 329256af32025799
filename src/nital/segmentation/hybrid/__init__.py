"""Phases from filter, GLCM and network features with a small classifier."""
