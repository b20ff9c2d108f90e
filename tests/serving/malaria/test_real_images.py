"""The built-in model on real images. The bounds catch a broken path; docs/results.md has the measured figures."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from curvelens.models.images.decode import decode
from curvelens.models.images.sources import ImageSource, find_images
from curvelens.serving.malaria.results import SmearOptions
from curvelens.serving.results import Failure
from curvelens.training.tasks.malaria.data.marks import read_marks
from curvelens.training.tasks.malaria.data.outsiders import printed_page
from curvelens.training.tasks.malaria.evaluation import ScoredField, evaluate_fields
from tests.pictures import saved, source


def sources(folder, step=1):
    return [ImageSource.from_path(path) for path in list(find_images([folder]))[::step]]


def with_hidden_colour(image):
    pixels = np.array(image.convert("RGBA"))
    pixels[pixels[..., :3].max(axis=2) == 0] = (0, 255, 0, 0)
    return saved(Image.fromarray(pixels))


def turned_by_exif(image):
    exif = Image.Exif()
    exif[274] = 8
    return saved(image.transpose(Image.Transpose.ROTATE_270), "JPEG", exif=exif, quality=95)


COPIES = {
    **{kind: lambda image, kind=kind: saved(image, kind, quality=90) for kind in ("JPEG", "WEBP", "HEIF")},
    "TIFF": lambda image: saved(image, "TIFF"),
    "CMYK": lambda image: saved(image.convert("CMYK"), "JPEG", quality=90),
    "palette": lambda image: saved(image.quantize()),
    "16-bit": lambda image: cv2.imencode(".png", np.asarray(image, np.uint16)[..., ::-1] * 257)[1].tobytes(),
    "transparent": with_hidden_colour,
    "enlarged": lambda image: saved(image.resize((5 * image.width, 5 * image.height))),
    "EXIF": turned_by_exif,
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_cell_gets_the_same_answer_in_every_format(service, data, copy):
    originals = sources(data / "cells" / "train", 12)
    copies = [ImageSource.from_bytes(COPIES[copy](decode(each.read()).image)) for each in originals]
    pairs = zip(service.classify("malaria", originals), service.classify("malaria", copies), strict=True)
    assert all(first.label == second.label for first, second in pairs if first.confidence > 0.8)


def test_real_cells_are_labelled(service, data):
    results = service.classify("malaria", sources(data / "cells" / "train"))
    assert np.mean([f"/{result.label}/" in result.name.lower() for result in results]) > 0.95


def test_groceries_are_neither_cells_nor_smears(service, data):
    photos = sources(data / "grocery" / "enrol", 3)
    assert np.mean([result.label is None for result in service.classify("malaria", photos)]) >= 0.98
    assert np.mean([isinstance(result, Failure) for result in service.diagnose(photos, SmearOptions()).results]) >= 0.98


def test_most_pages_of_large_coloured_print_are_refused(service):
    rng = np.random.default_rng(1)
    pages = [source(Image.fromarray(printed_page(900, rng))) for _ in range(8)]
    assert sum(isinstance(result, Failure) for result in service.diagnose(pages, SmearOptions()).results) >= 6


@pytest.mark.parametrize("lab", ["abbas", "bbbc041"])
def test_parasites_of_other_stains_and_species_are_flagged(service, data, lab):
    marks = dict(list(read_marks(data / "fields" / lab / "val").items())[::2])
    results = service.diagnose(list(map(ImageSource.from_path, marks)), SmearOptions()).results
    figures = {each.name: each.value for each in evaluate_fields(list(marks.values()), results).figures}
    assert figures["infected cells caught"] > 0.55  # A quarter of Abbas's marks are no parasites.
    assert figures["healthy cells flagged"] < 0.02


def test_a_whole_field_is_not_one_cell(service, data):
    photos = [photo for lab in ("iml/val", "bccd/val", "nih/dev") for photo in sources(data / "fields" / lab, 4)]
    assert {result.label for result in service.classify("malaria", photos)} == {None}


@pytest.mark.parametrize("lab", ["iml/val", "nih/dev"])
def test_turning_halving_and_recompressing_keep_the_count(service, data, lab):
    image = decode(sources(data / "fields" / lab)[0].read()).image
    changed = [image.transpose(Image.Transpose.ROTATE_90), image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)]
    contents = [saved(each, "JPEG", quality=95) for each in (image, *changed, image.reduce(2))]
    contents.append(saved(image, "JPEG", quality=50))
    original, *others = service.diagnose(list(map(ImageSource.from_bytes, contents)), SmearOptions()).results
    assert [len(each.cells) for each in others] == pytest.approx([len(original.cells)] * 4, rel=0.03)
    assert not any(each.counted for each in others)


def test_an_infected_slide_is_positive_and_a_healthy_one_is_not(service, data):
    def verdict(lab):
        return service.diagnose(sources(data / "fields" / lab)[:15], SmearOptions()).verdict

    assert verdict("iml/val") == "positive"
    assert verdict("bccd/val") != "positive"


def test_specks_of_stain_do_not_make_a_donor_positive_and_a_patients_rings_lead_the_review(service, data):
    marks = read_marks(data / "fields" / "nih" / "dev")
    photos = list(map(ImageSource.from_path, marks))
    donor, patient = (service.diagnose(slide, SmearOptions()) for slide in (photos[:2], photos[2:]))
    assert donor.verdict == "review"
    fields = [ScoredField.of(*pair) for pair in zip(list(marks.values())[2:], patient.results, strict=True)]
    assert sum(fields[field].infected[place] for field, place in patient.queue[:10]) >= 6


def test_a_field_reads_alike_however_a_microscope_saved_it(service, data):
    def read(path):
        return service.diagnose([ImageSource.from_path(path)], SmearOptions())

    clean, grey = (read(data / "misread" / name) for name in ("field.png", "field-grey.jpg"))
    assert clean.cells_counted == pytest.approx(30, abs=1)  # Two cells lie on the edge.
    assert (clean.cells_infected, grey.results[0].error.code) == (3, "no_colour")
    forms = {path.name: read(path) for path in (data / "misread").glob("field-*") if "grey" not in path.name}
    assert len(forms) == 6
    assert {name: (each.cells_counted, each.cells_infected) for name, each in forms.items()} == dict.fromkeys(
        forms, (clean.cells_counted, 3)
    )


def test_a_faded_field_cannot_rule_malaria_out(service, data):
    image = decode(sources(data / "fields" / "iml" / "val")[0].read()).image
    faded = (source(ImageEnhance.Color(image).enhance(share)) for share in (0.4, 0.1))
    pale, colourless = service.diagnose(list(faded), SmearOptions()).results
    assert ([each.code for each in pale.faults], colourless.error.code) == (["pale"], "no_colour")
