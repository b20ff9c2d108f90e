"""Learning classes from a few photos: its data and its measures."""
