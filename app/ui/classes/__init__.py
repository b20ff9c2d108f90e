"""The Classes page, for few-shot classification."""
