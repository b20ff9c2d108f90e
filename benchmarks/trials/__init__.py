"""What a server must survive. Each prints what it saw, and fails if anything was lost."""
