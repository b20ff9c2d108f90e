"""Reading, splitting and augmenting training data."""
