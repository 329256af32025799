"""Dark particles on polished metal: graphite, pores and inclusions."""
