"""Searching names as people type them. It is done here and not in SQL, where each database folds its own way."""

import unicodedata

# Unicode gives these no decomposition, but people type them as plain letters too.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "’": "'", ",": " "})


def fold(text: str) -> str:
    """The text in lower case and without accents, with commas as spaces."""
    if text.isascii():
        return text.lower().replace(",", " ")
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def matches(search: str, *texts: str) -> bool:
    """Whether each word of `search` is part of one of the texts, in any order, case or accent."""
    folded = fold(" ".join(texts))
    return all(word in folded for word in fold(search).split())
