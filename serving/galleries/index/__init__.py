"""Search in memory. Callers use `snapshot` and `filters`; positions, masks and FAISS stay in this package."""
