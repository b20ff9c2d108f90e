"""The People page, for person re-identification."""
