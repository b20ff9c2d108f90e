"""Photos of one slide that show some of the same cells."""

import cmath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageFilter

from curvelens.models.images.sources import ImageSource, find_images
from curvelens.serving.malaria.diagnosis import Basis, diagnose
from curvelens.serving.malaria.results import Cell, FieldReading, SlideDetails, SmearOptions
from curvelens.serving.results import Notice
from tests.pictures import field, field_image, source

BASIS = Basis(
    read_at=0,
    model="",
    model_hash="",
    flag_threshold=0.5,
    near_miss_threshold=0.02,
    near_miss_rate=0.01,
    sensitivity=0.9,
    false_alarm_rate=0.0025,
)
WIDTH, HEIGHT = 18, 14


def film(seed, length):
    """Centres of cells, in diameters, that lie side by side in a strip as high as a photo."""
    rng, cells = np.random.default_rng(seed), np.array([-9j])
    for point in rng.uniform((0, 0), (length, HEIGHT), (20 * length, 2)) @ (1, 1j):
        if np.abs(cells - point).min() > 1:
            cells = np.append(cells, point)
    return cells[1:]


def photo(cells, left=0, *, flagged=(), turn=0.0, zoom=1.0, mirrored=False, blurred=False, seed=0):
    """What a finder, with its small errors, reads of the strip from `left` on."""
    rng = np.random.default_rng(seed)
    seen = cells[(cells.real >= left) & (cells.real < left + WIDTH)]
    points = seen + rng.normal(0, 0.02, (len(seen), 2)) @ (1, 1j)
    points = 50 * zoom * cmath.exp(1j * turn) * (points.conj() if mirrored else points)
    found = [
        Cell(x=at.real, y=at.imag, diameter=50 * zoom, probability=0.99 * flag, flagged=flag, infected=flag)
        for at, flag in zip(points.tolist(), np.isin(seen, flagged).tolist(), strict=True)
    ]
    warnings = [Notice(code="blurred", message="")] * blurred
    return FieldReading(name=f"from {left}", width=1, height=1, cells=found, warnings=warnings)


def read(*photos):
    return diagnose(photos, BASIS, SlideDetails())


def codes(result):
    return [warning.code for warning in result.warnings]


def nearest(cells, point):
    return cells[np.abs(cells - point).argmin()]


@given(st.integers(0, 999), st.integers(2, 13), st.floats(0, 6.3), st.floats(0.5, 2), st.booleans())
def test_each_cell_counts_once_however_the_second_photo_was_taken(seed, shift, turn, zoom, mirrored):
    cells = film(seed, WIDTH + shift)
    second = photo(cells, shift, flagged=cells[::9], turn=turn, zoom=zoom, mirrored=mirrored, seed=1)
    slide = read(photo(cells, flagged=cells[::9]), second)
    assert (slide.cells_counted, slide.cells_infected) == (len(cells), len(cells[::9]))
    assert len(slide.cells_to_check()) == slide.cells_infected


def test_a_chain_of_photos_in_any_order_counts_the_strip_once_and_can_be_negative():
    cells = film(0, WIDTH + 8 * 44)
    steps = np.random.default_rng(0).permutation(45).tolist()
    slide = read(*(photo(cells, 8 * step, seed=step) for step in steps))
    assert slide.cells_counted == pytest.approx(len(cells), rel=0.01)
    assert slide.verdict == "none_detected"


def test_bursts_of_two_views_are_linked_to_each_other():
    cells = film(0, WIDTH + 8)
    slide = read(*(photo(cells, 8 * (shot >= 20), seed=shot) for shot in range(40)))
    assert slide.cells_counted == len(cells)
    assert sum(result.counted for result in slide.results) == 2


def test_different_fields_are_never_linked():
    fields = [photo(film(seed, WIDTH)) for seed in range(40)]
    assert read(*fields).cells_counted == sum(len(each.cells) for each in fields)
    assert not any(each.warnings for each in fields)


def test_a_field_of_five_cells_in_a_line_is_counted_once():
    cells = np.array([1, 2.2, 3.9, 6.5, 10]) + 5j
    assert read(photo(cells), photo(cells)).cells_counted == 5


@pytest.mark.parametrize("shift", [0, 2])
@pytest.mark.parametrize("across", [0.5, 1])
def test_a_flag_in_the_second_photo_alone_is_reviewed(shift, across):
    cells = film(0, WIDTH + shift)
    ring = nearest(cells, across * (WIDTH + shift) + 7j)
    others = (photo(film(seed, WIDTH)) for seed in range(1, 20))
    slide = read(photo(cells), photo(cells, shift, flagged=[ring], seed=1), *others)
    assert (slide.verdict, codes(slide.results[1])) == ("review", ["repeated"])
    assert [(each.field, each.cell.flagged) for each in slide.cells_to_check()] == [(1, True)]


def test_false_alarms_from_many_looks_at_one_field_do_not_add_up_to_positive():
    cells = film(0, WIDTH)
    slide = read(*(photo(cells, flagged=[cells[shot]], seed=shot) for shot in range(12)))
    assert (slide.verdict, slide.cells_to_review, slide.cells_counted) == ("review", 12, len(cells))


@pytest.mark.parametrize("decisions", [("healthy", "infected"), ("infected", "not_a_cell"), (None, "infected")])
def test_a_confirmed_parasite_outweighs_any_other_view_of_it(decisions):
    photos = [photo(film(0, WIDTH), seed=seed) for seed in range(2)]
    for each, decision in zip(photos, decisions, strict=True):
        each.cells[3].decide(decision)
    assert ((slide := read(*photos)).verdict, slide.cells_infected) == ("positive", 1)


def test_a_sharp_retake_counts_with_the_decisions_of_the_blurred_photo(service):
    slides, blurred = service.slides, source(field_image(1, 3).filter(ImageFilter.GaussianBlur(4)))
    slide = slides.create([blurred], SmearOptions())
    first = slide.results[0]
    chosen = first.cells[place := len(first.cells) // 2]
    slides.decide(slide.id, first.id, place, "gametocyte")

    both = slides.add_fields(slide.id, [field(1, 3)])
    sharp = both.results[1]
    assert ([each.counted for each in both.results], both.gametocytes) == ([False, True], 1)
    (carried,) = (cell for cell in sharp.cells if cell.decision)
    assert abs(carried.x - chosen.x) + abs(carried.y - chosen.y) < chosen.diameter / 4
    assert slides.remove_field(slide.id, first.id).gametocytes == 1


def test_an_overlay_shows_what_another_photo_counts(service):
    alone, second = (service.slides.create([field(1)] * photos, SmearOptions()) for photos in (1, 2))
    counted, repeated = (service.slide_files.overlay(each.id, each.results[-1].id) for each in (alone, second))
    assert service.slide_files.overlay(second.id, second.results[0].id) == counted != repeated


def test_a_decision_is_changed_and_taken_back_in_every_photo_at_once(service):
    slide = service.slides.create([field(1), field(1)], SmearOptions())
    first, second = (each.id for each in slide.results)
    assert service.slides.decide(slide.id, second, 0, "infected").cells_infected == slide.cells_infected + 1
    assert service.slides.decide(slide.id, first, 0, "healthy").cells_infected == slide.cells_infected
    assert service.slides.decide(slide.id, second, 0, None) == slide


def test_real_neighbouring_fields_count_their_common_cells_once(service, data):
    photos = [path for path in find_images([data / "fields" / "iml" / "val"]) if path.stem in ("PA171800", "PA171801")]
    slide = service.diagnose(list(map(ImageSource.from_path, photos)), SmearOptions())
    common = sum(len(each.cells) for each in slide.results) - slide.cells_counted
    assert common == pytest.approx(98, abs=8)
