"""Registering photos that show some of the same cells, so that each cell is counted once."""
