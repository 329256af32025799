"""Shapes drawn in other programs: ImageJ ROIs and LabelMe JSON."""
