"""When a hit counts as a match."""
