"""A kept slide is stored with its photos, so that people can review it and add to it."""
