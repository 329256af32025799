"""Vickers, Knoop and Brinell hardness from indents, with case depth and hardness maps."""
