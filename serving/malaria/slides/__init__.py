"""Slides that are kept, reviewed and reported."""
