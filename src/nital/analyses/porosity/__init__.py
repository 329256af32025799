"""Porosity of castings, sintered parts and coatings."""
