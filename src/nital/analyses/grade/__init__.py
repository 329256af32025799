"""Grade aluminium profiles from their grains."""
