"""Labelled items bound to one model. The store is the only truth, and every index is a cache."""
