"""How long work tells whoever is waiting how far it is."""

from collections.abc import Callable

Report = Callable[[str, int, int], None]
"""Told a description, the steps done and the steps in all."""


def silently(doing: str, done: int, total: int) -> None:
    return
