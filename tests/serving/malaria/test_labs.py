"""What a lab learns from its slides, on made-up readings."""

import numpy as np
import pytest
from sqlalchemy import select, update

from curvelens.models.errors import ConflictError, InputError
from curvelens.serving.malaria.labs.calibration import Calibration
from curvelens.serving.malaria.labs.machine import KernelMachine
from curvelens.serving.malaria.results import SlideDetails, SmearOptions
from curvelens.serving.malaria.slides.rows import load_features
from curvelens.serving.store.tables import FieldRow, LabRow
from tests.readings import BASIS, clear, photos, review, use_made_up_model

WARD = SmearOptions(lab="Ward")
NEW = photos(range(100, 110), parasites=2, dirt=3)


@pytest.fixture(autouse=True)
def _made_up_model(monkeypatch):
    use_made_up_model(monkeypatch)


def reviewed(service, parasites=(3, 3, 3, 0), **more):
    """The ids of four slides of five dirty fields, reviewed to the end."""
    made = [(photos(range(5 * at, 5 * at + 5), count, 3, **more), count) for at, count in enumerate(parasites)]
    return [review(service, service.slides.create(each, SmearOptions()), count).id for each, count in made]


def errors(slide):
    """The missed parasites and the false alarms of `NEW`."""
    return sum(each.cell.flagged != (each.place < 2) for each in slide.counted_cells())


def probabilities(slide):
    return [each.cell.probability for each in slide.counted_cells()]


def test_reviewed_slides_of_either_verdict_make_the_next_ones_read_better(service):
    lab = service.labs.fit("Ward", reviewed(service))
    found = lab.validation
    assert (found.confirmed, found.left_out, found.fit_used) == (45, "slides", True)
    assert found.fit.sensitivity > 0.9 > found.model.sensitivity
    assert found.fit.false_alarms < found.model.false_alarms
    assert service.labs.all() == [lab]

    plain, fitted = (service.diagnose(NEW, options) for options in (SmearOptions(), WARD))
    assert errors(fitted) < errors(plain) / 3
    assert fitted.sensitivity_percent == pytest.approx(100 * lab.sensitivity, abs=1e-3)
    assert fitted.limit_of_detection_per_ul < plain.limit_of_detection_per_ul


def test_a_fit_scores_smears_new_slides_added_fields_and_relabelled_slides_alike(either_store, service):
    service.labs.fit("Ward", reviewed(service))
    expected = pytest.approx(probabilities(service.diagnose(NEW, WARD)), rel=0.02)  # Embeddings are stored in float16.
    assert probabilities(service.slides.add_fields(service.slides.create(NEW[:4], WARD).id, NEW[4:])) == expected

    plain = service.slides.create(NEW, SmearOptions())
    with service.database().reading() as session:
        readings = session.scalars(select(FieldRow.result).order_by(FieldRow.id)).all()
    for _ in range(2):
        assert probabilities(service.slides.update(plain.id, SlideDetails(lab="Ward"))) == expected
    with service.database().reading() as session:
        assert session.scalars(select(FieldRow.result).order_by(FieldRow.id)).all() == readings
    assert service.slides.update(plain.id, SlideDetails(lab=None)) == plain


def test_a_slide_keeps_its_figures_when_its_lab_is_fitted_again_or_removed(service):
    lab = service.labs.fit("Ward", ids := reviewed(service))
    slide = service.slides.create(NEW, WARD)
    for each in ids:
        service.slides.update(each, SlideDetails(lab="Ward"))
    assert service.labs.fit("Ward", ids) == lab  # It learns from the model's scores, and not from its own.
    service.labs.fit("Ward", ids[1:])
    assert service.slides.get(slide.id) == slide
    service.labs.remove("Ward")
    assert service.slides.get(slide.id) == slide
    with pytest.raises(ConflictError, match="Change the slide's lab"):
        service.slides.add_fields(slide.id, photos([200]))


def test_even_a_fit_that_clears_every_cell_hides_none_from_the_review(service):
    service.labs.fit("Ward", reviewed(service))
    blind = Calibration(machine=KernelMachine(gamma=1, weights=[0, 0, -30]))
    with service.database().writing() as session:
        session.execute(update(LabRow).values(fit=blind.model_dump_json().encode()))
    plain, fitted = (service.slides.create(NEW, options) for options in (SmearOptions(), WARD))
    assert (plain.cells_infected > 0, fitted.cells_infected, fitted.verdict) == (True, 0, "review")
    assert set(fitted.queue) >= set(plain.queue)


def test_a_fit_that_is_worse_on_slides_left_out_is_not_used(service):
    ids = reviewed(service, [4])
    contrary = service.slides.create(photos(range(50, 55), 4, 4), SmearOptions())
    dirt = [contrary.address(each) for each in contrary.cells_to_check() if 4 <= each.place < 8]
    clear(service, service.slides.decide_sheet(contrary.id, dirt, "infected"))
    found = service.labs.fit("Ward", [*ids, contrary.id]).validation
    assert (found.fit.sensitivity < found.model.sensitivity, found.fit_used) == (True, False)
    assert probabilities(service.diagnose(NEW, WARD)) == probabilities(service.diagnose(NEW, SmearOptions()))


def test_one_infected_slide_is_validated_by_its_fields(service):
    found = service.labs.fit("Ward", reviewed(service, [5])).validation
    assert (found.left_out, found.fit_used) == ("fields", True)


def test_an_unfinished_review_cannot_flatter_the_lab(service):
    slide = service.slides.create(photos(range(12), parasites=5), SmearOptions())
    service.slides.decide_sheet(slide.id, list(map(slide.address, slide.cells_to_check()[:20])), "infected")
    lab = service.labs.fit("Ward", [slide.id])
    assert (lab.validation.model.sensitivity, lab.sensitivity) == (1, None)
    assert lab.false_alarm_rate >= BASIS.false_alarm_rate


def test_reviews_by_a_model_without_embeddings_still_give_the_labs_rates(service):
    ids = reviewed(service)
    with service.database().writing() as session:
        session.execute(update(FieldRow).values(features=None))
    lab = service.labs.fit("Ward", ids)
    assert (lab.validation.fit, lab.sensitivity < lab.validation.model.sensitivity) == (None, True)
    assert service.slides.create(NEW, WARD).false_alarm_percent == pytest.approx(100 * lab.false_alarm_rate, abs=1e-3)


def test_negative_slides_need_no_review_and_a_lab_of_an_earlier_release_still_applies(service):
    negatives = [service.slides.create(photos(range(at, at + 5), dirt=1), SmearOptions()) for at in (0, 5)]
    with pytest.raises(InputError, match="Add more"):
        service.labs.fit("Ward", [negatives[0].id] * 2)
    lab = service.labs.fit("Ward", [slide.id for slide in negatives])
    assert (lab.cells, lab.flagged) == (2000, sum(slide.cells_infected for slide in negatives))
    with service.database().writing() as session:
        session.execute(update(LabRow).values(fit=None))
    assert service.labs.all() == [lab]
    assert service.diagnose(NEW, WARD).false_alarm_percent == pytest.approx(100 * lab.false_alarm_rate, abs=1e-3)


def test_an_infected_slide_that_nobody_reviewed_is_not_taken_for_false_alarms_unasked(service):
    lab = service.labs.fit("Ward", ids := reviewed(service))
    mislaid = service.slides.create(photos(range(50, 55), parasites=19), SmearOptions(name="mislaid"))
    with pytest.raises(InputError, match="review them first"):
        service.labs.fit("Other", [*ids[:3], mislaid.id])
    with pytest.raises(ConflictError, match="positive for mislaid"):
        service.labs.fit("Ward", [*ids, mislaid.id])
    assert service.labs.all() == [lab]
    assert service.labs.fit("Ward", [*ids, mislaid.id], replace=True).false_alarm_rate > lab.false_alarm_rate


def test_a_lab_holds_nothing_of_its_erased_slides_and_still_works(service, tmp_path):
    def on_disk(text):
        return any(text in path.read_bytes() for path in (tmp_path / "home" / "store").iterdir())

    service.labs.fit("Ward", ids := reviewed(service))
    before, field = service.diagnose(NEW, WARD), service.slides.update(ids[0], SlideDetails(lab="Ward")).results[0].id
    with service.database().reading() as session:
        embedding = load_features(session, field).embeddings[0].astype(np.float16).tobytes()
    traces = (embedding[:16], field.encode(), ids[0].encode())
    assert all(map(on_disk, traces))
    for slide in ids:
        service.slides.delete(slide)
    assert not any(map(on_disk, traces))
    assert service.diagnose(NEW, WARD) == before


def test_without_decisions_the_machine_changes_nothing_and_its_size_is_fixed():
    points = np.eye(40, 128, dtype=np.float32)
    idle, taught = (KernelMachine.fit(points[:n], np.zeros(n), np.arange(n) % 2 == 0, np.ones(n)) for n in (0, 40))
    assert not idle.shifts(points).any()
    assert len(idle.weights) == len(taught.weights)
    assert (taught.shifts(points) > 0).tolist() == [True, False] * 20
