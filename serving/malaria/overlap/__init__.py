"""Photos that show some of the same cells: registering them, and counting each cell once."""
