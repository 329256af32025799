"""Classifiers, feature ranking, validation and the model file."""
