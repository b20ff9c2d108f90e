import json

import numpy as np
import pytest
import torch

from curvelens.app import loading
from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import ConflictError, DataError, InputError
from curvelens.models.geometry.kernels import KERNELS
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.options import ClassifyOptions, Description, ImageCaptions
from curvelens.training.engine.loop import fit
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.tasks.zeroshot.evaluation import balancing_bias, zero_shot_metrics
from curvelens.training.tasks.zeroshot.training import AttributeTraining, TrainingFeatures
from tests.flags import COLOURS, NAMES
from tests.processes import curvelens

CPU = torch.device("cpu")
CLEAN = "class,a,b c\nx,1.5,0\ny,0,1\n"


def test_the_bias_undoes_a_lead_and_the_metrics_are_means_over_classes():
    truth, seen = np.array([0, 0, 0, 0, 1, 2]), np.array([True, True, False])
    logits = np.eye(3)[[0, 0, 0, 1, 1, 2]] + 5 * seen
    assert zero_shot_metrics(logits, truth, seen, 0)[0].value == 0
    bias, mean = balancing_bias(logits, truth, seen)
    assert -6 < bias < -4
    assert [each.value for each in zero_shot_metrics(logits, truth, seen, bias)] == pytest.approx([mean, 0.875, 1, 1])


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_learns_classes_that_it_is_not_shown(feature_files, tmp_path, context, kernel):
    recipe = load_recipe(
        "zeroshot",
        [
            f"geometry.kernel={kernel}",
            "network.hidden_size=64",
            "schedule.batch_size=32",
            "schedule.epochs=6",
            "schedule.learning_rate=0.01",
        ],
    )
    task = AttributeTraining(
        recipe, features := TrainingFeatures.read(recipe, feature_files, context.cache), trial=True
    )
    fit(task, recipe.schedule, tmp_path / "run.pt", seed=0, device=CPU, report=lambda *_: None)
    assert (features.classes.max(), len(features.classes)) == (39, 640)
    assert task.validate()["harmonic mean"] > 0.7


def test_feature_files_train_and_are_scored(feature_files, tmp_path):
    home = ("--home", tmp_path / "home")
    curvelens("train", "zeroshot", "--data", feature_files, "--out", tmp_path / "ours", "--epochs", 30, *home)
    scored = json.loads(curvelens("evaluate", tmp_path / "ours", "--data", feature_files, "--json", *home).stdout)
    assert (scored["images"], scored["figures"][0]["name"]) == (360, "harmonic mean")
    assert scored["figures"][0]["value"] > 0.7


def test_a_class_with_no_photos_stands_beside_one_that_has_them(flags, tmp_path, service):
    small = ("model.backbone=conv4", "model.pretrained=false", "model.input_size=[32,32]", "schedule.batch_size=32")
    changes = [word for each in small for word in ("--set", each)]
    curvelens("train", "zeroshot", "--data", flags, "--out", tmp_path / "ours", *changes, "--home", tmp_path / "home")
    service.galleries.create("g", service.use(Bundle.open(tmp_path / "ours")))
    photos = {
        each: list(map(ImageSource.from_path, sorted((flags / "images" / f"flag{each}").iterdir())))
        for each in range(50, 54)
    }
    service.items.add("g", photos[50][:3], ImageCaptions(label="flag50"))
    rows = [";".join([*map(str, COLOURS[each, ::-1] / 255), f"flag{each}"]).replace(".", ",") for each in (51, 52, 53)]
    (tmp_path / "flags.csv").write_text("\n".join(["Flags", ";".join([*NAMES[::-1], "Class"]), *rows]))
    assert (
        "Added 3." in curvelens("gallery", "describe", "g", tmp_path / "flags.csv", "--home", tmp_path / "home").stdout
    )

    answers = {
        each: service.classes.classify("g", some[3:], ClassifyOptions()).results for each, some in photos.items()
    }
    assert np.mean([answer.label == f"flag{each}" for each, some in answers.items() for answer in some]) >= 0.75
    service.items.add_descriptions("g", [Description(label="FLAG51", attributes=dict.fromkeys(NAMES, 1))])
    assert service.galleries.get("g").size == 6
    with pytest.raises(InputError, match="'blue bottom' is missing"):
        service.items.add_descriptions("g", [Description(label="x", attributes=dict.fromkeys(NAMES[:-1], 1))])
    with pytest.raises(ConflictError, match="3 items came as vectors or attributes"):
        service.galleries.reembed("g", "reid")


@pytest.mark.parametrize("text", ["Birds;;\n\nB_C;Name;A;note\nno;x;1,5;\nYes;y;0;rare\n", CLEAN.replace(",", "\t")])
def test_a_table_of_attributes_reads_like_a_clean_one(text):
    assert loading.descriptions("t", text.encode(), ["a", "b c"]) == loading.descriptions(
        "t", CLEAN.encode(), ["a", "b c"]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("b c", "d"), "the attribute b c"),
        (CLEAN.replace("y,0", "y,"), "line 3: a is empty"),
        (CLEAN.replace("1.5", "nan"), "line 2: a"),
    ],
)
def test_what_a_table_of_attributes_lacks_is_named(text, cause):
    with pytest.raises(DataError, match=cause):
        loading.descriptions("t", text.encode(), ["a", "b c"])
