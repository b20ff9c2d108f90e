"""Text search that ignores case and accents. It is not done in SQL, because each database folds differently."""

import unicodedata

# Unicode gives these no decomposition, but people type them as plain letters too.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "’": "'", ",": " "})


def fold(text: str) -> str:
    """Return the text in lower case and without accents, with commas as spaces."""
    if text.isascii():
        return text.lower().replace(",", " ")
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def matches(search: str, *texts: str) -> bool:
    """Say whether each word of `search` is part of one of the texts, in any order, case or accent."""
    folded = fold(" ".join(texts))
    return all(word in folded for word in fold(search).split())
