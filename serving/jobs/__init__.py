"""Work that outlives a request: jobs, maintenance and expiry."""
