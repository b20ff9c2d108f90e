"""The FastAPI app. Each route parses, calls the service, and answers."""
