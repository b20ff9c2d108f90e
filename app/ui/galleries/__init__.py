"""Widgets for galleries, which the People and Classes pages share."""
