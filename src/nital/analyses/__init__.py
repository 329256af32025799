"""One package per analysis. Its docstring is the command's summary, and its `definition` module defines it."""
