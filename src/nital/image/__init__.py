"""The micrograph in memory or on disk: pixels, tiles and resampling."""
