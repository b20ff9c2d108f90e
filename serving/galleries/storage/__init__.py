"""The SQL that reads and writes galleries."""
