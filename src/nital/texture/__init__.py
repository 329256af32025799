"""GLCM and filter features."""
