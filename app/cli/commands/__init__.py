"""Each command parses, calls the service or the client, and prints."""
