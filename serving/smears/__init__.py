"""From photos of a thin smear to a verdict. Nothing here is stored."""
