"""The page on which people are found in galleries."""
