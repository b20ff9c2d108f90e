"""The papers' losses and classification heads, in torch."""
