"""Finding what instruments draw over a picture."""
