"""A directory of micrographs that is open in the app: stored edits, previews, background training and runs."""
