"""The HTTP layer: routes, keys, limits, logs and metrics."""
