"""Volumes, wall measures and strain, and the catalogue of their names, units and rounding."""
