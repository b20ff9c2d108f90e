"""Galleries in the store, and in archives."""
