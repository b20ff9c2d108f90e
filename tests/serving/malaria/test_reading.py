"""The built-in model on drawn fields."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter
from scipy.special import logit

from curvelens.models.errors import LimitError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.malaria.fields.encoder_scorer import in_field
from curvelens.serving.malaria.results import SmearOptions
from curvelens.serving.malaria.synthetic import stamps
from curvelens.training.tasks.malaria.data.marks import match
from tests.bundles import released_malaria
from tests.pictures import cell, cell_image, drawn, field, field_image, letter, saved, source


@pytest.fixture
def read(service):
    return lambda *images: service.diagnose(images, SmearOptions())


def circles(reading):
    return np.array([(cell.x, cell.y, cell.diameter) for cell in reading.cells])


def warnings(reading):
    return [warning.code for warning in reading.warnings]


@pytest.mark.parametrize("zoom", [0.4, 1, 3.5])
def test_cells_are_found_at_any_magnification(read, zoom):
    image = field_image(1)
    found = circles(read(source(image.resize((round(1200 * zoom), round(900 * zoom))))).results[0]) / zoom
    marked = drawn(1).circles
    assert len(match(found, marked)[0]) >= 0.98 * max(len(found), len(marked))
    assert np.median(found[:, 2]) == pytest.approx(np.median(marked[:, 2]), rel=0.1)


def test_the_infected_cells_are_the_flagged_ones(read):
    reading = read(field(2, 20)).results[0]
    flagged = circles(reading)[[cell.infected for cell in reading.cells]]
    assert len(match(flagged, drawn(2, 20).circles[:20])[0]) == len(flagged) >= 16


def test_a_phone_photo_is_read_upright_and_without_the_cells_on_its_rim(read):
    lit = Image.new("L", (1200, 900))
    ImageDraw.Draw(lit).circle((600, 450), 430, 255)
    photo = Image.new("RGB", (2400, 1000), (9, 7, 8))
    photo.paste(field_image(3), (300, 50), lit)
    exif = Image.Exif()
    exif[274] = 6
    content = saved(photo.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=95)
    found, marked = circles(read(ImageSource.from_bytes(content)).results[0]) - (300, 50, 0), drawn(3).circles
    whole = marked[np.hypot(*(marked[:, :2] - (600, 450)).T) < 430 - 35]
    assert len(match(found, whole)[0]) >= 0.98 * len(whole)
    assert np.hypot(*(found[:, :2] - (600, 450)).T).max() < 430 - 10


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image,
        lambda image: image.transpose(Image.Transpose.ROTATE_90),
        lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        lambda image: image.resize((900, 675)),
        lambda image: image.crop((60, 40, 1200, 900)),
    ],
)
def test_a_repeated_field_is_named_and_counted_once(read, change):
    diagnosis = read(field(1), field(2), source(change(field_image(1))))
    first, second, again = diagnosis.results
    assert [warnings(result) for result in diagnosis.results] == [[], [], ["repeated"]]
    assert first.name in again.warnings[0].message
    assert diagnosis.cells_counted == len(first.cells) + len(second.cells)


def test_a_sharp_retake_replaces_the_blurred_photo(read):
    blurred, sharp = read(source(field_image(1).filter(ImageFilter.GaussianBlur(4))), field(1)).results
    assert (blurred.counted, sharp.counted) == (False, True)


def test_poor_fields_are_named(read):
    blurred = field_image(1).filter(ImageFilter.GaussianBlur(4))
    dark = ImageEnhance.Brightness(field_image(2)).enhance(0.22)
    results = read(source(blurred), source(dark), source(field_image(3).reduce(3))).results
    assert [warnings(result) for result in results] == [["blurred"], ["dark"], ["low_resolution"]]


def test_what_is_no_field_is_refused_and_spoils_nothing(read):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(600, 800, 3), dtype=np.uint8))
    blanks = [Image.new("RGB", size, colour) for size, colour in [((800, 600), "black"), ((1, 1), "pink")]]
    strangers = [*map(source, (letter(), noise, Image.new("RGB", (9000, 3)), *blanks)), ImageSource.from_bytes(cell())]
    diagnosis = read(*strangers, field(1))
    assert [result.error.code for result in diagnosis.results[:-1]] == ["not_a_smear"] * len(strangers)
    assert diagnosis.cells_counted == len(diagnosis.results[-1].cells)


def test_a_clean_slide_has_enough_cells_and_waits_for_its_review(read):
    diagnosis = read(*map(field, range(10, 23)))
    assert (diagnosis.verdict, diagnosis.fields_needed) == ("review", 0)
    assert not any(map(warnings, diagnosis.results))


def test_a_released_model_still_reads_fields(service, tmp_path):
    name = service.use(released_malaria(tmp_path / "old"))
    (reading,) = service.diagnose([field(2, 20)], SmearOptions(model=name)).results
    flagged = circles(reading)[[cell.infected for cell in reading.cells]]
    assert len(match(flagged, drawn(2, 20).circles[:20])[0]) == len(flagged) >= 16


def test_a_released_model_counts_a_mark_for_less_in_a_field_full_of_specks(tmp_path):
    settings = released_malaria(tmp_path / "old").manifest.smear

    def probability_among(specks):
        usual = logit(np.array([0.9, *[0.1] * specks, *[1e-6] * (200 - specks)], np.float32))
        return in_field((usual - settings.odds_shift) / settings.odds_scale, settings)[0]

    assert probability_among(0) == pytest.approx(0.9, abs=1e-4)
    assert probability_among(40) < 0.7


@pytest.mark.parametrize("tint", [(1, 1, 1), (0.5, 1, 0.45), (1, 0.89, 0.69)])
def test_a_field_without_colour_is_never_counted(read, tint):
    grey = np.asarray(field_image(1, 5).convert("L"))[..., None]
    diagnosis = read(source(Image.fromarray((grey * tint).astype(np.uint8))))
    assert (diagnosis.results[0].error.code, diagnosis.cells_counted) == ("no_colour", 0)


def test_a_grey_cell_is_not_called_healthy(service):
    (result,) = service.classify("malaria", [source(cell_image(infected=True).convert("L"))])
    assert (result.label, warnings(result)) == (None, ["no_colour"])


def stack(*images):
    return ImageSource.from_bytes(saved(images[0], "TIFF", save_all=True, append_images=images[1:]), "stack.tif")


@pytest.mark.parametrize("backend", ["service", "client"])
@pytest.mark.parametrize("keep", [False, True])
def test_each_page_of_a_file_is_a_field(request, backend, keep):
    backend = request.getfixturevalue(backend)
    files = [field(4), stack(field_image(1), letter(), field_image(2, 20)), field(3)]
    slide = (backend.slides.create if keep else backend.diagnose)(files, SmearOptions())
    pages = [f"stack.tif, page {page}" for page in (1, 2, 3)]
    assert [each.name for each in slide.results] == ["field-4.jpg", *pages, "field-3.jpg"]
    assert (slide.verdict, slide.results[2].error.code) == ("positive", "not_a_smear")


def test_pages_count_towards_the_limit_of_a_slide(read):
    with pytest.raises(LimitError, match="Each page"):
        read(*[stack(*[Image.new("RGB", (4, 4))] * 300)] * 4)


def test_the_pages_that_classify_and_embed_leave_unread_are_named(service):
    file = stack(cell_image(), cell_image(1), cell_image(2))
    for result in (*service.classify("malaria", [file]), *service.embed("malaria", [file]).results):
        assert "Pages 2 to 3" in result.warnings[0].message
    assert "warnings" not in service.classify("malaria", [source(cell_image())])[0].model_dump()


def test_a_heavy_infection_does_not_hide_itself(read):
    (reading,) = read(field(2, 90)).results
    assert sum(cell.flagged for cell in reading.cells) >= 80


def test_a_thick_film_is_refused_by_name(read):
    rng = np.random.default_rng(0)
    haze = np.asarray(Image.fromarray(rng.normal(0, 7, (60, 80)).astype(np.float32)).resize((1280, 960)))
    film = (np.array([205, 165, 195]) + haze[..., None] + rng.normal(0, 3, (960, 1280, 1))).astype(np.uint8)
    for x, y in rng.uniform(0, (1280, 960), (8, 2)):
        stamps.press(film, stamps.white_cell(rng), x, y)
    for x, y in rng.uniform(0, (1280, 960), (150, 2)):
        stamps.press(film, stamps.deposit(rng), x, y)
    assert read(source(Image.fromarray(film))).results[0].error.code == "thick_film"
