"""A gallery holds labelled items that one model has embedded. The store is the only truth, and indexes are caches."""
