"""Generalised zero-shot classification: recognises unseen classes from their attributes alone."""
