"""The HTML report that is written after training."""
