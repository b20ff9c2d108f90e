"""Person re-identification: its data, its task and its measures."""
