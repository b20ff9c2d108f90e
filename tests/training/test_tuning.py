"""A fine-tuned model never reads fields worse than its parent, and its manifest is true of the graphs that it has."""

import io
import shutil
import zipfile

import numpy as np
import pytest

from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle, write_manifest
from curvelens.models.errors import DataError, RecipeError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.model import Model
from curvelens.serving.malaria.fields.reader import FieldReader
from curvelens.serving.malaria.results import Cell, FieldReading, SmearOptions
from curvelens.serving.malaria.slides.files import FIELDS_FILE
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.training.engine.export.comparison import compare_with_parent
from curvelens.training.engine.predictions import Predictions
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.engine.run import Run
from curvelens.training.engine.warm_start import inherited_card
from curvelens.training.tasks.malaria.data.marks import Marks, match
from curvelens.training.tasks.malaria.data.reviewed import read_reviewed
from curvelens.training.tasks.malaria.export_corrected import reason_to_keep_parent
from tests.pictures import cell, drawn, field, letter, source, write_classes

MALARIA = Bundle.open(BUILT_IN / "malaria")
INFECTED, FIELDS_A_SLIDE = 8, 5


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Of three drawn slides, on which every infected cell and a few healthy ones are decided."""
    with Service(Settings(home=tmp_path_factory.mktemp("home"))) as service:
        for seeds in np.arange(1, 1 + 3 * FIELDS_A_SLIDE).reshape(3, -1).tolist():
            slide = service.slides.create([field(seed, INFECTED) for seed in seeds], SmearOptions())
            for seed, read in zip(seeds, slide.results, strict=True):
                circles = np.array([(each.x, each.y, each.diameter) for each in read.cells])
                for find, mark in zip(*match(circles, drawn(seed, INFECTED).circles[: INFECTED + 2]), strict=True):
                    service.slides.decide(slide.id, read.id, int(find), "infected" if mark < INFECTED else "healthy")
        archive = zipfile.ZipFile(io.BytesIO(service.slide_files.corrections()))
    archive.extractall(folder := tmp_path_factory.mktemp("corrected"))
    return folder


def altered(folder, **changes):
    write_manifest(shutil.copytree(MALARIA.folder, folder), MALARIA.manifest.model_copy(update=changes))
    return Bundle.open(folder)


def planned(context, data, parent="malaria", *overrides):
    return Run.plan(load_recipe("classify", [f"start_from='{parent}'", "schedule.epochs=1", *overrides]), data, context)


def test_the_export_has_marked_fields_and_whole_slides_are_held_out(export, context):
    fields = read_reviewed(export / FIELDS_FILE)
    assert len(fields) == 3 * FIELDS_A_SLIDE
    assert sum(each.marks.infected.sum() for each in fields) == len(list((export / "parasitized").iterdir()))
    pipeline = planned(context, export).pipeline
    classes = pipeline.phases[0].trainable.classes
    train, val = ({path.name.split("_")[0] for path in part.paths} for part in (classes.train, classes.val))
    assert (len(train), len(val), train & val) == (2, 1, set())
    assert FIELDS_FILE not in " ".join(pipeline.notes)


def test_a_tuning_that_harms_fields_leaves_them_to_the_parent(export, context, tmp_path):
    (run := planned(context, export)).train()
    run.load_best()
    (tmp_path / "ours").mkdir()
    weight = run.pipeline.phases[0].trainable.net.head.weight
    weight.data = weight.data[[1, 0, 2]]
    run.pipeline.write_bundle(tmp_path / "ours")
    ours = Bundle.open(tmp_path / "ours")
    assert (
        Model(ours).part(FieldReader).read(field(20, 8)).reading
        == Model(MALARIA).part(FieldReader).read(field(20, 8)).reading
    )
    assert ours.manifest.smear == MALARIA.manifest.smear
    assert "reads fields exactly as malaria does, because the tuned encoder caught" in ours.manifest.card.limits[0]
    assert (
        inherited_card(run.recipe.card.model_copy(update={"limits": ()}), ours).limits == MALARIA.manifest.card.limits
    )


def test_a_tuning_that_beats_its_parent_is_calibrated_on_fields(export, context, tmp_path):
    blind = altered(tmp_path / "blind", smear=MALARIA.manifest.smear.model_copy(update={"odds_shift": -30}))
    (run := planned(context, export, blind.folder)).train()
    ours = run.export(tmp_path / "ours")
    smear, figures = ours.manifest.smear, ours.manifest.figures
    caught, before = (
        next(each.value for each in figures[title] if each.name == "infected cells caught")
        for title in ("held-out reviewed fields", "the same fields, as blind reads them")
    )
    assert (ours.manifest.graphs, before) == ({}, 0)
    assert 0.7 < smear.sensitivity <= caught
    assert 5 <= sum(each.flagged for each in Model(ours).part(FieldReader).read(field(20, 8)).reading.cells) <= 11


def test_with_no_fields_only_single_cells_are_tuned(tmp_path, context):
    (run := planned(context, write_classes(tmp_path / "cells", patients=4))).train()
    model = Model(ours := run.export(tmp_path / "ours"))
    images = [*(ImageSource.from_bytes(cell(30, infected=each)) for each in (True, False)), source(letter())]
    assert [each.label for each in model.classifier.classify(images)] == ["parasitized", "uninfected", None]
    assert (
        model.part(FieldReader).read(field(3, 8)).reading == Model(MALARIA).part(FieldReader).read(field(3, 8)).reading
    )
    assert "no reviewed slide was held out" in ours.manifest.card.limits[0]
    assert ours.manifest.card.training_data == MALARIA.manifest.card.training_data
    assert run.load_best()["encoder"][0]["epoch"] == 0


def reading(*, caught, false_alarms=0, unmarked=0, found=1000):
    """Of a row of 1,000 cells, of which the first 30 are infected."""
    flagged = {*range(caught), *range(30, 30 + false_alarms), *range(1000, 1000 + unmarked)}
    cells = [
        Cell(x=10 * place, y=0, diameter=8, probability=0.5, flagged=place in flagged, infected=place in flagged)
        for place in (*range(found), *range(1000, 1000 + unmarked))
    ]
    return [FieldReading(name="row", width=1, height=1, cells=cells)]


@pytest.mark.parametrize(
    ("tuned", "reason"),
    [
        ({"caught": 30, "false_alarms": 2}, None),
        ({"caught": 19}, "caught 19 of 30"),
        ({"caught": 30, "false_alarms": 4}, "flagged 4"),
        ({"caught": 30, "found": 900}, "counted 900"),
        ({"caught": 22}, "no clear gain"),
        ({"caught": 30, "unmarked": 9}, "no clear gain"),
    ],
)
def test_only_a_clear_gain_passes_the_gate(tuned, reason):
    circles = np.column_stack([10 * np.arange(1000), np.zeros(1000), np.full(1000, 8)])
    marks = [Marks(circles, np.where(np.arange(1000) < 30, "ring", "uninfected"))]
    found = reason_to_keep_parent(marks, reading(**tuned), reading(caught=20, false_alarms=1))
    assert found is None if reason is None else reason in found


def test_a_model_that_a_release_tuned_warns_on_every_field_and_is_no_parent(tmp_path, context):
    old = altered(tmp_path / "old", format_version=2, recipe=MALARIA.manifest.recipe | {"start_from": "malaria"})
    assert [each.code for each in Model(old).part(FieldReader).read(field(1)).reading.faults] == ["uncalibrated_model"]
    assert not Model(MALARIA).part(FieldReader).read(field(1)).reading.warnings
    with pytest.raises(RecipeError, match="Start from malaria instead"):
        planned(context, write_classes(tmp_path / "cells", 2, 2), old.folder).train()


def test_any_model_that_does_worse_than_its_parent_says_so(tmp_path, context):
    paths = sorted(write_classes(tmp_path / "cells", 2, 2).glob("*/*"))
    truth = np.arange(2).repeat(4)
    refusing = altered(tmp_path / "refusing", familiarity_threshold=1.0)
    compare_with_parent(
        refusing, MALARIA, Predictions(MALARIA.manifest.labels, paths, None, truth, truth, None), context.load
    )
    manifest = Bundle.open(refusing.folder).manifest
    assert "does worse than malaria" in manifest.card.limits[0]
    ours, theirs = manifest.figures["8 held-out images, beside its parent"]
    assert ours.value < theirs.value


def test_damaged_fields_and_another_input_size_are_refused(tmp_path, context):
    cells = write_classes(tmp_path / "cells", 2, 2)
    with pytest.raises(RecipeError, match="input_size"):
        planned(context, cells, "malaria", "model.input_size=[32,32]").train()
    (cells / FIELDS_FILE).write_bytes(b"PK")
    with pytest.raises(DataError, match="Export the cells again"):
        planned(context, cells).train()
