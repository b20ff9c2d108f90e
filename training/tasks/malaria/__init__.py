"""The cell detector and cell classifier that read thin blood smears."""
