"""Training data for reading whole fields: marked fields, and what is drawn to make up for their lack."""
