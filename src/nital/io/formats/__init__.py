"""One module per file format or instrument maker."""
