"""Cast iron: graphite fraction, form, size and nodularity, and pearlite."""
