"""A page, or a part of one, in each module."""
