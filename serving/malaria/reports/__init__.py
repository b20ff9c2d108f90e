"""A diagnosis is exported as pictures, as a printable page and as tables."""
