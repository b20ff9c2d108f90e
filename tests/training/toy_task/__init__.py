"""The smallest task: an encoder that learns to give one number for every image."""
