"""Tables that users write: points, gloss readings, specimens and class names."""
