"""Overlays, legends and sample grids."""
