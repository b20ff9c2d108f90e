"""The keys of each kind of recipe, with their defaults."""
