"""The review queue of a kept slide, its stages and its species."""

import csv
import io

import pytest
from sqlalchemy import update

from curvelens.models.errors import InputError, NotFoundError
from curvelens.serving.malaria.reports.tables import slide_table
from curvelens.serving.malaria.results import SlideDetails, SmearOptions
from curvelens.serving.malaria.slides.results import CellAddress, Slide
from curvelens.serving.store.tables import SlideRow
from tests.readings import RELEASED, clear, photos, use_made_up_model


@pytest.fixture
def slides(service, monkeypatch):
    use_made_up_model(monkeypatch)
    return service.slides


def decide(slides, slide, each, decision):
    return slides.decide(slide.id, slide.results[each.field].id, each.place, decision)


def test_a_slide_is_negative_only_after_its_top_cells_are_cleared(service, slides):
    slide = slides.create(photos(range(10)), SmearOptions())
    top = sorted(slide.counted_cells(), key=lambda each: -each.cell.probability)[:24]
    assert (slide.verdict, slide.cells_infected, slide.queue_remaining) == ("review", 0, 24)
    assert slide.cells_to_check() == top
    cleared = clear(service, slide)
    assert (cleared.verdict, cleared.queue) == ("none_detected", slide.queue)
    assert decide(slides, slide, top[-1], None).verdict == "review"


def test_a_smear_that_is_not_kept_is_never_negative_and_says_what_to_do(service, slides):
    smear = service.diagnose(photos(range(10)), SmearOptions())
    assert (smear.verdict, len(smear.queue)) == ("review", 24)
    assert all(text in smear.explanation for text in ("can miss parasites", "--keep", "thick film"))


def test_each_confirmation_brings_up_another_cell(slides):
    slide = slides.create(photos(range(2)), SmearOptions())
    for confirmed in range(1, 4):
        slide = decide(slides, slide, slide.cells_to_check()[-1], "infected")
        assert (len(slide.queue), slide.queue_remaining) == (24 + confirmed, 24)


def test_a_field_that_was_added_meanwhile_is_not_cleared_unseen(service, slides):
    shown = slides.create(photos(range(10)), SmearOptions())
    slides.add_fields(shown.id, photos([10], parasites=2))
    after = clear(service, shown)
    assert after.verdict == "review"
    assert {each.field for each in after.cells_to_check() if not each.cell.decision} == {10}


def test_clearing_a_sheet_keeps_a_parasite_that_was_confirmed_meanwhile_in_any_photo(service, slides):
    shown = slides.create(photos([1, 1]), SmearOptions())
    slides.decide(shown.id, shown.results[1].id, shown.cells_to_check()[0].place, "schizont")
    after = clear(service, shown)
    assert (after.verdict, after.stages) == ("positive", {"schizont": 1})


def test_a_sheet_with_a_wrong_cell_changes_nothing(slides):
    slide, other = (slides.create(photos([seed]), SmearOptions()) for seed in (1, 2))
    first = slide.address(slide.cells_to_check()[0])
    for wrong in (CellAddress(field=other.results[0].id, cell=0), CellAddress(field=first.field, cell=-1)):
        with pytest.raises(NotFoundError):
            slides.decide_sheet(slide.id, [first, wrong], "healthy")
    with pytest.raises(InputError):
        slides.decide_sheet(slide.id, [first], "fine")
    assert slides.get(slide.id) == slide


def test_a_slide_of_an_earlier_release_keeps_its_verdict(service, slides):
    slide = slides.create(photos(range(10)), SmearOptions())
    with service.database().writing() as session:
        session.execute(update(SlideRow).values(basis=RELEASED))
    stored = slides.get(slide.id)
    assert (stored.verdict, stored.queue) == ("none_detected", [])


def test_a_stage_is_suggested_corrected_and_restored(service, slides):
    slide = slides.create(photos([1], parasites=10), SmearOptions(haematocrit=40))
    first, rings = slide.cells_to_check()[0], slide.cells_infected
    assert decide(slides, slide, first, "infected").stages == slide.stages == {"ring": rings}
    assert decide(slides, slide, first, "healthy").stages == {"ring": rings - 1}
    corrected = decide(slides, slide, first, "schizont")
    assert (corrected.stages, corrected.cells_confirmed) == ({"ring": rings - 1, "schizont": 1}, 1)
    assert ", ring</td><td>Schizont</td>" in service.slide_files.report(slide.id)
    rows = list(csv.DictReader(io.StringIO(service.slide_files.cell_table(slide.id).decode("utf-8-sig"))))
    assert rows[first.place]["stage"] == "schizont"
    assert decide(slides, slide, first, None) == slide


def test_a_persons_stage_is_not_read_back_as_the_models(slides):
    slide = slides.create(photos([1]), SmearOptions())
    decided = decide(slides, slide, slide.cells_to_check()[0], "trophozoite")
    assert Slide.model_validate_json(decided.model_dump_json()) == decided


def test_the_species_and_the_limit_reach_the_report_and_the_table(service, slides):
    slide = clear(service, slides.create(photos(range(10)), SmearOptions()))
    report = service.slide_files.report(slide.id)
    assert all(text in report for text in (f"{slide.limit_of_detection_per_ul:,} per µL", "5 million", "thick film"))
    named = slides.update(slide.id, SlideDetails(species="vivax"))
    assert "P. vivax" in service.slide_files.report(slide.id)
    (row,) = csv.DictReader(io.StringIO(slide_table([named]).to_csv()))
    assert (row["species"], row["limit_of_detection_per_ul"]) == ("vivax", str(slide.limit_of_detection_per_ul))
