"""Phases from GLCM texture, as in the steel paper."""
