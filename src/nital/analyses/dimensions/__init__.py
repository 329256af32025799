"""Measure lengths, distances, angles, circles and areas that are drawn on the image."""
