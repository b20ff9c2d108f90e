"""Controlled experiments: arms that differ in one recipe key, get the same tuning, and run on several seeds."""
