"""The torch modules that are trained and then exported."""
