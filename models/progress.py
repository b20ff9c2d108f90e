"""How long work tells whoever is waiting how far it is."""

import logging
import time
from collections.abc import Callable

Report = Callable[[str, int, int], None]
"""Told a description, the steps done and the steps in all."""

_SECONDS_WATCHED = 2

logger = logging.getLogger(__name__)


def silently(doing: str, done: int, total: int) -> None:
    return


class Forecast:
    """Says once how long equal steps will take, from the first few. The very first warms caches, and is not timed."""

    def __init__(self, doing: str, steps: int) -> None:
        self._doing, self._steps = doing, steps
        self._done, self._since, self._said = 0, 0.0, False

    def advance(self) -> None:
        self._done += 1
        if self._done == 1:
            self._since = time.monotonic()
        elif not self._said and (elapsed := time.monotonic() - self._since) > _SECONDS_WATCHED:
            self._said = True
            logger.info("%s will take %s.", self._doing, roughly(elapsed / (self._done - 1) * self._steps))


def roughly(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(10, round(seconds, -1)):.0f} seconds"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
