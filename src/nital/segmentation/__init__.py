"""Image to label image: one package per method, and what the methods share."""
