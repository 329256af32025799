"""From grains to a quality grade: their features, a good or bad call for each, and the grade scale."""
