"""Measure the thickness of coatings and other layers on a cross-section."""
