"""Phases from a fine-tuned U-Net."""
