"""One image from several: mosaics of overlapping tiles, and focus stacks."""
