"""What people touch: the command line, the Python client and the pages."""
