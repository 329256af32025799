"""The surface of a cross-section: the mount, the substrate, and the interfaces between them."""
