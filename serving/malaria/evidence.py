"""The test of whether a slide's flags are more than false alarms, which makes it `positive` without a person."""

from collections.abc import Sequence

import scipy
from pydantic import BaseModel


class FlagTest(BaseModel):
    """A one-sided negative binomial test on the number of flags that are at least `margin` above the threshold.

    A stored slide holds its own tests, so that new constants change no verdict.
    """

    margin: float
    """In log odds. At 0, every flag counts."""
    share: float
    """The share of all false alarms that reach the margin."""
    shape: float
    """The shape of the gamma distribution of their rate over slides. The lower it is, the more slides differ."""
    significance: float
    """The share of malaria-free slides that this test may call positive."""

    def passes(self, probabilities: Sequence[float], threshold: float, expected: float) -> bool:
        """Test the flags of these probabilities, where a malaria-free slide would have `expected` flags on average."""
        least = scipy.special.expit(scipy.special.logit(threshold) + self.margin) if self.margin else 0
        count = sum(probability >= least for probability in probabilities)
        return chance_of_false_alarms(count, self.share * expected, self.shape) <= self.significance


SAME_LAB_TESTS = (FlagTest(margin=0, share=1, shape=5, significance=0.005),)
"""For a model whose rates come from the labs that it was trained on, as up to release 0.3.0. These are judgements."""

NEW_LAB_TESTS = (
    FlagTest(margin=0, share=1, shape=1, significance=0.0025),
    FlagTest(margin=2, share=0.15, shape=1, significance=0.0025),
)
"""For a model whose rates come from labs left out. In a few hundred cells, the number of flags cannot tell a dirty
slide from one at 3%, but the number of confident flags can. The shape covers the spread of both labs and slides.

These were chosen by simulation. In labs left out, 6 to 31% of false alarms lay beyond the margin, and 43 to 74% of
flagged parasites."""


def chance_of_false_alarms(count: int, expected: float, shape: float) -> float:
    """Give the p-value of this many flags on a malaria-free slide, from the tail of a negative binomial."""
    return float(scipy.special.betainc(count, shape, expected / (expected + shape))) if count else 1.0
