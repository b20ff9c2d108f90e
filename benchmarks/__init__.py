"""Measurements behind docs/results.md. Run them on a machine that is doing nothing else."""
