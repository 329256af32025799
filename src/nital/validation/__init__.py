"""Validation of the software on this computer, against known geometry and the lab's own reference images."""
