"""The curved spaces, written once over the array API for numpy and torch."""
