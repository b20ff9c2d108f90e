"""Work on a gallery that lasts as long as the gallery is large."""
