"""The caches that make a search quick. Each follows the store, and can be made again from it."""
