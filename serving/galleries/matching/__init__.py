"""The threshold above which a hit counts as a match."""
