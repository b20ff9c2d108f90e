"""From a folder of images to a served model, through the command line."""

import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from curvelens.models.bundle.folder import Bundle
from curvelens.serving.inference.detections import Detections
from curvelens.serving.inference.model import Model
from curvelens.serving.malaria.fields.reader import FieldReader
from tests.pictures import drawn, write_classes, write_slide
from tests.processes import COMMAND, curvelens, wait_until


def test_a_killed_run_resumes_and_ends_in_a_model_that_has_learned(tmp_path):
    cells, home = write_classes(tmp_path / "cells"), ("--home", tmp_path / "home")
    recipe = ("malaria-cells", "--data", cells, "--epochs", 40, "--set", "schedule.batch_size=16")
    command = ("train", *recipe, "--out", tmp_path / "ours", *home)
    with subprocess.Popen([*COMMAND, *map(str, command)]) as process:
        wait_until(lambda: any(tmp_path.glob("home/runs/*/encoder.pt")))
        process.kill()
    assert "Step 4:" not in curvelens(*command).stderr

    curvelens("models", "add", tmp_path / "ours", *home)
    curvelens("evaluate", "ours", "--data", cells, "--record", "its own cells", *home)
    card = json.loads(curvelens("models", "show", "ours", "--json", *home).stdout)
    assert card["figures"]["its own cells"][0]["value"] > 0.9

    (checkpoint,) = tmp_path.glob("home/runs/*/encoder.pt")
    curvelens("export", checkpoint, "--out", tmp_path / "again", *home)
    again, first = (Bundle.open(tmp_path / name).manifest for name in ("again", "ours"))
    assert again.files["encoder.onnx"] == first.files["encoder.onnx"]


def test_the_malaria_recipe_makes_a_calibrated_field_reader(tmp_path):
    data = tmp_path / "data"
    write_classes(data / "cells")
    for part, seeds in (("train", [1, 2]), ("val", [3])):
        rows = [
            f"field-{seed}.jpg,{x},{y},{diameter},{'ring' if place < 8 else 'uninfected'}"
            for seed in seeds
            for place, (x, y, diameter) in enumerate(drawn(seed, 8).circles)
        ]
        folder = write_slide(data / "fields" / "lab" / part, seeds, infected=8)
        (folder / "cells.csv").write_text("\n".join(["image,x,y,diameter,label", *rows]))
    (data / "other").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(20, 8, 8, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(data / "other" / f"{number}.png")

    settings = ["finder.epochs=2", "finder.batch_size=8"]
    for net in ("screen", "classifier"):
        settings += [f"{net}.{key}" for key in ("backbone=cellnet", "schedule.epochs=1", "schedule.batch_size=16")]
    short = ["--epochs", 1, *(word for each in settings for word in ("--set", f"smear.{each}"))]
    curvelens("train", "malaria", "--data", data, "--out", tmp_path / "ours", *short, "--home", tmp_path / "home")

    # So short a run learns too little to find cells, so the scorer is given the marked ones.
    reader, val = Model(Bundle.open(tmp_path / "ours")).part(FieldReader), drawn(3, 8)
    assert reader.detector.run(np.zeros((1, 64, 96, 3), np.uint8))["maps"].shape == (1, 6, 16, 24)
    cells = Detections.around(val.circles[:, :2], val.circles[:, 2], np.ones(len(val.circles)))
    scores = reader.scorer.score(Image.fromarray(val.pixels), cells)
    assert np.quantile(scores.probabilities[8:], 0.99) == pytest.approx(reader.settings.flag_threshold, abs=0.2)
    assert [np.linalg.norm(each) for each in scores.embeddings.values()] == pytest.approx(
        [1] * len(scores.embeddings), abs=0.01
    )
