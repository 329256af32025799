"""The structure network: grains, constituents, voids and non-specimen area."""
