"""A diagnosis as people take it away: pictures, a printable page and a table."""
