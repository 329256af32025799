"""Identify phases and measure their fractions."""
