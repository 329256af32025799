"""From label images to numbers."""
