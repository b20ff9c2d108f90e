"""Blood that the project draws itself: to vary training data, and for the example slide."""
