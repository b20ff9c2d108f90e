"""Each route parses, calls the service, and answers."""
