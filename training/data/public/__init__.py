"""Downloads the public data sets from their publishers."""
