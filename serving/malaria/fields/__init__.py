"""Reading one photo: detecting its cells, scoring them, and checking its quality."""
