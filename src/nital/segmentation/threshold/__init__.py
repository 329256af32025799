"""Phases and grains from grey-level thresholds."""
