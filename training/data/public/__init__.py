"""The public data sets, from their publishers."""
