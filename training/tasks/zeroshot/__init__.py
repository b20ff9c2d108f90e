"""Learning classes from their attributes alone: its data and its measures."""
