"""Measurements taken through the serving path."""
