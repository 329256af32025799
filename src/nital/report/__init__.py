"""Reports: pages, tables, overlays and plots."""
