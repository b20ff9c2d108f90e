"""Thin adapters for Ray. They add no logic of their own."""
