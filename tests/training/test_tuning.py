"""A fine-tuned model never reads fields worse than its parent, and its manifest is true of the graphs that it has."""

import shutil

import numpy as np
import pytest

from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle, write_manifest
from curvelens.models.errors import RecipeError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.model import Model
from curvelens.serving.malaria.fields.reader import FieldReader
from curvelens.training.engine.export.comparison import compare_with_parent
from curvelens.training.engine.predictions import Predictions
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.engine.run import Run
from curvelens.training.engine.warm_start import inherited_card
from tests.bundles import released_malaria
from tests.pictures import cell, field, letter, source, write_classes

MALARIA = Bundle.open(BUILT_IN / "malaria")


def altered(folder, **changes):
    write_manifest(shutil.copytree(MALARIA.folder, folder), MALARIA.manifest.model_copy(update=changes))
    return Bundle.open(folder)


def planned(context, data, parent="malaria", *overrides):
    return Run.plan(load_recipe("classify", [f"start_from='{parent}'", "schedule.epochs=1", *overrides]), data, context)


@pytest.mark.parametrize("released", [False, True])
def test_tuning_changes_single_cells_and_leaves_fields_to_the_parent(tmp_path, context, released):
    parent = released_malaria(tmp_path / "parent") if released else MALARIA
    (run := planned(context, write_classes(tmp_path / "cells", patients=4), parent.folder)).train()
    assert run.load_best()["encoder"][0]["epoch"] == 0
    weight = run.pipeline.phases[0].trainable.net.head.weight
    weight.data = weight.data[[1, 0, 2]]  # The worst that tuning could do: it swaps the labels.
    (tmp_path / "ours").mkdir()
    run.pipeline.write_bundle(tmp_path / "ours")
    model = Model(ours := Bundle.open(tmp_path / "ours"))

    images = [*(ImageSource.from_bytes(cell(30, infected=each)) for each in (True, False)), source(letter())]
    assert [each.label for each in model.classifier.classify(images)] == ["uninfected", "parasitized", None]
    tuned, before = (each.part(FieldReader).read(field(3, 8)).reading for each in (model, Model(parent)))
    assert tuned == before
    assert ours.manifest.smear == parent.manifest.smear
    assert f"reads fields exactly as {parent.name} does" in ours.manifest.card.limits[0]
    assert ours.manifest.card.training_data == parent.manifest.card.training_data
    inherited = inherited_card(run.recipe.card.model_copy(update={"limits": ()}), ours)
    assert inherited.limits == parent.manifest.card.limits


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


def test_another_input_size_is_refused(tmp_path, context):
    cells = write_classes(tmp_path / "cells", 2, 2)
    with pytest.raises(RecipeError, match="input_size"):
        planned(context, cells, "malaria", "model.input_size=[32,32]").train()
