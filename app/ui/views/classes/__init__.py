"""The page on which new classes are taught."""
