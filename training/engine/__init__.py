"""What every task shares: recipes, the training loop, checkpoints, export, evaluation and the report."""
