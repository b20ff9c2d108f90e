import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from curvelens.serving.malaria.diagnosis import Basis, diagnose
from curvelens.serving.malaria.evidence import chance_of_false_alarms
from curvelens.serving.malaria.results import SlideDetails
from curvelens.serving.malaria.rule import lower_bound, upper_bound
from curvelens.serving.results import Notice
from tests.readings import BASIS, RELEASED, reading

OLD = Basis(**RELEASED)


def fields(cells, flagged=0, *, decision=None, probability=0.6, warnings=()):
    """Fields of 100 cells, with the flagged ones first and decided, and the 24 after them found healthy."""
    every = [probability] * flagged + [0] * (cells - flagged)
    made = [reading(every[start : start + 100], start, warnings=list(warnings)) for start in range(0, cells, 100)]
    for at, cell in enumerate([cell for field in made for cell in field.cells][: flagged + 24]):
        cell.decide(decision if at < flagged else "healthy")
    return made


def summary(fields, basis=BASIS, **details):
    return diagnose(fields, basis, SlideDetails(**details))


@pytest.mark.parametrize(
    ("cells", "flagged", "decision", "verdict"),
    [
        (0, 0, None, "insufficient"),
        (1999, 0, None, "insufficient"),
        (2000, 0, None, "none_detected"),
        (2000, 5, None, "review"),
        (2000, 50, None, "positive"),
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


@pytest.mark.parametrize(("cells", "flags", "confident"), [(300, 12, 4), (600, 21, 6), (2000, 63, 12)])
def test_the_manuals_counts_make_a_slide_positive_without_a_person(cells, flags, confident):
    basis = BASIS.model_copy(update={"false_alarm_rate": 0.005})
    for count, probability in ((flags, 0.6), (confident, 0.9)):
        verdicts = [summary(fields(cells, each, probability=probability), basis).verdict for each in (count - 1, count)]
        assert verdicts == ["review", "positive"]


def test_it_says_how_many_more_fields_it_takes():
    assert summary(fields(700)).fields_needed == 13


def test_poor_fields_can_show_malaria_but_not_make_a_negative():
    blurred = [Notice(code="blurred", message="")]
    assert summary(fields(5000, warnings=blurred)).verdict == "insufficient"
    assert summary(fields(5000, 200, warnings=blurred)).verdict == "positive"


def test_a_labs_higher_rate_turns_positive_into_review():
    assert summary(fields(2000, 50), BASIS.model_copy(update={"lab_false_alarm_rate": 0.02})).verdict == "review"


def test_a_slide_of_an_earlier_release_is_judged_as_it_was():
    assert [summary(fields(2000, flagged), OLD).verdict for flagged in (16, 17)] == ["review", "positive"]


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
    assert summary(fields(3000)).limit_of_detection_percent == pytest.approx(100 * 3 / 3000 / 0.8, rel=0.01)


def test_the_limit_per_microlitre_uses_the_blood_count_or_else_a_usual_one():
    usual, anaemic = summary(fields(3000)), summary(fields(3000), red_cell_count=2.5)
    assert (usual.limit_of_detection_per_ul, anaemic.limit_of_detection_per_ul) == pytest.approx((6250, 3125), rel=0.01)
    assert all(text in usual.explanation for text in ("6,200 parasites per µL", "thick film", "repeat the smears"))
    assert summary([]).limit_of_detection_per_ul is None


def test_only_a_persons_gametocyte_leaves_the_asexual_count():
    slide = fields(1000, 10)
    for cell in slide[0].cells[:10]:
        cell.stage = cell.suggested_stage = "gametocyte"
    result = summary(slide, red_cell_count=5)
    assert (result.stages, result.gametocytes, result.parasites_per_ul.value) == ({"gametocyte": 10}, 0, 50_000)


@given(st.integers(0, 200), st.integers(1, 5000))
def test_bounds_are_clopper_and_pearsons(count, rest):
    exact = binomtest(count, count + rest).proportion_ci()
    assert (lower_bound(count, count + rest), upper_bound(count, count + rest)) == pytest.approx(exact, abs=1e-9)


def test_the_chance_of_false_alarms_matches_a_simulation():
    rng = np.random.default_rng(0)
    flagged = rng.poisson(2000 * rng.gamma(5, 0.0025 / 5, 200_000))
    assert chance_of_false_alarms(12, 2000 * 0.0025, 5) == pytest.approx(np.mean(flagged >= 12), rel=0.05)


@pytest.mark.parametrize(
    ("near_misses", "probability", "verdict"), [(0, 0.7, "positive"), (3, 0.7, "review"), (3, 0.99, "positive")]
)
def test_weak_flags_on_a_dirty_slide_of_small_fields_are_left_to_a_person(near_misses, probability, verdict):
    slide = [reading([probability, *[0.1] * near_misses, *[0] * (12 - near_misses)], seed) for seed in range(15)]
    assert summary(slide, OLD).verdict == verdict


def test_a_model_without_an_allowance_for_dirt_does_not_take_a_heavy_infection_for_it():
    assert summary([reading([0.7, *[0.1] * 3, *[0] * 9], seed) for seed in range(15)]).verdict == "positive"
