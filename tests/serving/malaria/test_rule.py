import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from curvelens.serving.malaria.dirt import explained_by_dirt
from curvelens.serving.malaria.results import Cell, FieldReading, SlideDetails
from curvelens.serving.malaria.rule import ErrorRates, chance_of_false_alarms, lower_bound, summarise, upper_bound
from curvelens.serving.results import Notice

RATES = ErrorRates(false_alarms=0.0025, sensitivity=0.9)


def fields(cells, flagged=0, *, decision=None, warnings=()):
    def cell(is_flagged, decision=None):
        infected = decision in ("infected", "gametocyte") if decision else is_flagged
        return Cell(x=0, y=0, diameter=1, probability=0, flagged=is_flagged, infected=infected, decision=decision)

    every = [cell(True, decision)] * flagged + [cell(False)] * (cells - flagged)
    return [
        FieldReading(name="", width=1, height=1, cells=every[start : start + 100], warnings=list(warnings))
        for start in range(0, cells, 100)
    ]


def summary(fields, rates=RATES, **details):
    return summarise(fields, rates, SlideDetails(**details))


@pytest.mark.parametrize(
    ("cells", "flagged", "decision", "verdict"),
    [
        (0, 0, None, "insufficient"),
        (1999, 0, None, "insufficient"),
        (2000, 0, None, "none_detected"),
        (2000, 5, None, "review"),
        (2000, 20, None, "positive"),
        (2000, 20, "healthy", "none_detected"),
        (2000, 20, "not_a_cell", "insufficient"),
        (100, 1, "infected", "positive"),
        (100, 1, "gametocyte", "positive"),
    ],
)
def test_verdicts(cells, flagged, decision, verdict):
    assert summary(fields(cells, flagged, decision=decision)).verdict == verdict


@given(st.integers(50, 6000), st.integers(1, 50))
def test_a_flagged_cell_is_never_dismissed_unseen(cells, flagged):
    result = summary(fields(cells, flagged))
    assert result.verdict in ("review", "positive")
    assert result.parasitaemia.low <= result.parasitaemia.percent <= result.parasitaemia.high <= 100


def test_it_says_how_many_more_fields_it_takes():
    assert summary(fields(700)).fields_needed == 13


def test_poor_fields_can_show_malaria_but_not_rule_it_out():
    blurred = [Notice(code="blurred", message="")]
    assert summary(fields(5000, warnings=blurred)).verdict == "insufficient"
    assert summary(fields(5000, 200, warnings=blurred)).verdict == "positive"


def test_a_labs_higher_rate_turns_positive_into_review():
    assert summary(fields(2000, 20), ErrorRates(0.01, 0.9)).verdict == "review"


def test_gametocytes_count_and_are_also_left_out():
    result = summary(fields(1000, 10, decision="gametocyte"))
    assert (result.parasitaemia.percent, result.parasitaemia_without_gametocytes.percent) == (1, 0)


def test_gametocytes_are_not_among_the_parasites_per_microlitre():
    result = summary(fields(2000, 4, decision="gametocyte"), haematocrit=40)
    assert (result.parasites_per_ul.value, result.gametocytes_per_ul.value) == (0, 10_048)


def test_density_comes_from_the_count_or_else_the_haematocrit():
    slide = fields(1000, 10)
    assert summary(slide).parasites_per_ul is None
    assert summary(slide, red_cell_count=4.5, haematocrit=20).parasites_per_ul.value == 45_000
    assert summary(slide, haematocrit=40).parasites_per_ul.value == 50_240


def test_the_limit_of_detection_follows_the_rule_of_three():
    assert summary(fields(3000)).limit_of_detection_percent == pytest.approx(100 * 3 / 3000 / 0.9, rel=0.01)


@given(st.integers(0, 200), st.integers(1, 5000))
def test_bounds_are_clopper_and_pearsons(count, rest):
    exact = binomtest(count, count + rest).proportion_ci()
    assert (lower_bound(count, count + rest), upper_bound(count, count + rest)) == pytest.approx(exact, abs=1e-9)


def test_the_chance_of_false_alarms_matches_a_simulation():
    rng = np.random.default_rng(0)
    flagged = rng.poisson(2000 * rng.gamma(5, 0.0025 / 5, 200_000))
    assert chance_of_false_alarms(12, 2000, 0.0025) == pytest.approx(np.mean(flagged >= 12), rel=0.05)


@pytest.mark.parametrize(
    ("near_misses", "probability", "verdict"), [(0, 0.7, "positive"), (3, 0.7, "review"), (3, 0.99, "positive")]
)
def test_weak_flags_on_a_dirty_slide_of_small_fields_are_left_to_a_person(near_misses, probability, verdict):
    def small_field():
        scores = [probability, *[0.1] * near_misses, *[0] * (12 - near_misses)]
        cells = [Cell(x=0, y=0, diameter=1, probability=p, flagged=p > 0.5, infected=p > 0.5) for p in scores]
        return FieldReading(name="", width=1, height=1, cells=cells)

    slide = [small_field() for _ in range(15)]
    doubtful = len(explained_by_dirt(slide, near_miss=0.02, usual_share=0.01, flag=0.5))
    assert summarise(slide, RATES, SlideDetails(), doubtful=doubtful).verdict == verdict
