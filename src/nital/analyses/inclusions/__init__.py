"""Non-metallic inclusions in steel, by ASTM E45 or ISO 4967."""
