"""Running bundles: batching, smears, the store and the HTTP API."""
