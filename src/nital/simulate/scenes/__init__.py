"""Randomised micrographs with exact grains, pixel classes and material: the structure network's training data."""
