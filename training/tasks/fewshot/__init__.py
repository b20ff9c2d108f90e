"""Few-shot classification: episodic training of an encoder, and its evaluation on unseen classes."""
