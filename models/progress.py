"""Progress reporting for long work."""

import logging
import time
from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]
"""Is called with a description of the work, the steps done and the steps in all."""

_SECONDS_MEASURED = 2

logger = logging.getLogger(__name__)


def no_progress(description: str, done: int, total: int) -> None:
    """Ignore a progress report."""


class Eta:
    """An estimate, logged once, of how long a run of equal steps will take. The first is a warm-up, and not timed."""

    def __init__(self, description: str, steps: int) -> None:
        self._description, self._steps = description, steps
        self._done, self._since, self._logged = 0, 0.0, False

    def advance(self) -> None:
        self._done += 1
        if self._done == 1:
            self._since = time.monotonic()
        elif not self._logged and (elapsed := time.monotonic() - self._since) > _SECONDS_MEASURED:
            self._logged = True
            logger.info("%s will take %s.", self._description, roughly(elapsed / (self._done - 1) * self._steps))


def roughly(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(10, round(seconds, -1)):.0f} seconds"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
