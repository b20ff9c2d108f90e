"""Loaded models, the networks in them, and the scheduler that runs them."""
