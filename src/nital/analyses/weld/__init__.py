"""Measure a fillet, butt or spot weld, a bead or a melt pool from a few clicks."""
