"""The browser app: a local server, and the page in `static/`."""
