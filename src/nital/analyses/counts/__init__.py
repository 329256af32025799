"""Count grid points (ASTM E562) or intercepts (ASTM E112) by hand, beside the automatic result."""
