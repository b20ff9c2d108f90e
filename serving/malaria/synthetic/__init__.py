"""Synthetic blood smears, for augmentation and the example slide. All sizes and colours here are judgements."""
