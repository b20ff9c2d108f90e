"""From a user's folder to a served model, with no settings, and from one model to another."""

import json

import numpy as np
import pytest
import torch

from curvelens.app.client import Client
from curvelens.models.errors import BundleError, RecipeError
from curvelens.models.images.sources import ImageSource
from curvelens.models.losses.distillation import distillation_loss
from curvelens.serving.inference.model import Model
from curvelens.training.engine.export.external_weights import find_external_weights
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.engine.report.page import write_report
from curvelens.training.engine.run import Run
from curvelens.training.tasks.classify import task as classify
from tests.people import crop, write_people
from tests.pictures import cell, write_classes
from tests.processes import curvelens, free_port, running

BY_PERSON = "person {who}/cam{camera}_{shot}.jpg"


def planned(context, recipe, data, *overrides):
    return Run.plan(load_recipe(recipe, overrides), data, context)


def trained(context, recipe, data, *overrides):
    (run := planned(context, recipe, data, *overrides)).train()
    return run, run.export(data.parent / "ours")


def test_two_commands_serve_an_untidy_folder_without_a_restart(tmp_path, backbone):
    data, home, port = tmp_path / "my photos", ("--home", tmp_path / "home"), free_port()
    write_people(data, range(3), range(5), "<b>Zoë {who}/shot {shot}.JPG")
    write_people(data, [9], [0], "alone/{shot}.jpeg")
    (data / "empty").mkdir()
    (data / "alone" / "broken.png").write_bytes(b"\x89PNG and no more")
    (data / "alone" / ".DS_Store").touch()
    with running("serve", "--port", port, *home, port=port) as server, Client(server.url) as client:
        done = curvelens("train", "classify", "--data", data, "--out", tmp_path / "ours", *home)
        curvelens("models", "add", tmp_path / "ours", *home)
        answers = client.classify("ours", [crop(who, 7) for who in (0, 1, 2, 9)])
    assert [each.label for each in answers] == ["<b>Zoë 0", "<b>Zoë 1", "<b>Zoë 2", "alone"]
    assert all(words in done.stderr for words in ("4 classes", "broken.png", "empty", "frozen", "will take"))
    assert sum(path.stat().st_size for path in (tmp_path / "ours").iterdir()) < 2e6
    report = (tmp_path / "ours.report.html").read_text("utf-8")
    assert all(words in report for words in ("Curves", "Confusion matrix", "Worst mistakes", "&lt;b&gt;Zoë 1"))
    assert "exists" in curvelens("train", "classify", "--data", data, "--out", tmp_path / "ours", fails=True).stderr


def test_more_photos_fine_tune_the_last_blocks_and_keep_the_rest_external(tmp_path, context, backbone, monkeypatch):
    monkeypatch.setattr(classify, "MOST_FOR_A_FROZEN_BACKBONE", 10)
    data = write_people(tmp_path / "data", range(2), range(6), BY_PERSON)
    run = planned(context, "classify", data, "schedule.epochs=1")
    assert (run.recipe.model.trained_blocks, run.recipe.model.input_size, run.recipe.schedule.epochs) == (
        3,
        (98, 98),
        1,
    )
    run.train()
    run.load_best()
    lent = find_external_weights(run.pipeline.phases[0].trainable.net.backbone, pretrained=True).weights
    assert ("blocks.8.mlp.fc1.weight" in lent, "blocks.9.mlp.fc1.weight" in lent) == (True, False)
    assert not planned(context, "classify", data, "model.backbone=cellnet").recipe.model.pretrained


def test_people_start_from_the_built_in_model_and_may_come_in_a_table(tmp_path, context):
    folder = write_people(tmp_path / "crops", range(8), range(4), "{who}-{shot}.jpg")
    rows = [f"{who}-{shot}.jpg;P{who};Cam {shot % 2}" for who in range(8) for shot in range(4)]
    (folder / "people.csv").write_text("\n".join(["File;Person;Camera", *rows]))
    run, bundle = trained(context, "reid", folder / "people.csv", "schedule.epochs=1")
    assert (run.recipe.start_from, run.recipe.model.frozen) == ("reid", True)
    ours, theirs = (
        np.array(Model(each).encoder.vectors([crop(20), crop(21)])) for each in (bundle, context.bundle("reid"))
    )
    assert ours.shape == theirs.shape
    assert "Research only" in json.dumps(bundle.manifest.card.model_dump())
    assert any(title.endswith("beside its parent") for title in bundle.manifest.figures)
    assert "nearest other" in write_report(run, bundle).read_text("utf-8")


def test_a_few_shot_head_is_read_back_from_its_graph(tmp_path, context, backbone):
    data = write_people(tmp_path / "data", range(4), range(2), BY_PERSON)
    head = planned(context, "fewshot", data, "start_from=fewshot").pipeline.phases[0].trainable.encoder.head
    assert head.subject.log_gains.abs().max() > 0


@pytest.mark.parametrize(
    ("recipe", "settings", "error"),
    [
        ("classify", ["start_from=reid"], RecipeError),
        ("classify", ["start_from=malaria", "model.colour=fixed"], BundleError),
        ("distil", [], RecipeError),
    ],
)
def test_a_parent_that_does_not_fit_is_refused(tmp_path, context, recipe, settings, error):
    with pytest.raises(error, match=r"reid|rebuilt|--teacher"):
        planned(context, recipe, write_classes(tmp_path / "cells", 2, 2), *settings).train()


def test_the_soft_loss_matches_a_slow_reference():
    student, teacher = np.array([1.0, -2.0, 0.5]), np.log([0.7, 0.1, 0.2])
    p, q = (np.exp(each / 4) / np.exp(each / 4).sum() for each in (teacher, student))
    loss = distillation_loss(torch.tensor(student[None]), torch.tensor(teacher[None]), 4)
    assert loss.item() == pytest.approx(16 * sum(p * np.log(p / q)))


def test_a_kernel_student_learns_its_teachers_labels_from_unlabelled_images(tmp_path, context):
    (folder := tmp_path / "unsorted").mkdir()
    for place in range(60):
        (folder / f"{place}.png").write_bytes(cell(place // 2, infected=bool(place % 2)))
    small = ("model.backbone=cellnet", "model.colour=relative", "model.input_size=[32,32]", "model.head=kernel")
    settings = ("teacher.model=malaria", "schedule.batch_size=16", "schedule.epochs=25", *small)
    _, bundle = trained(context, "distil", folder, *settings)
    unseen = [ImageSource.from_bytes(cell(30 + place // 2, infected=bool(place % 2))) for place in range(20)]
    labels = [each.label for each in Model(bundle).classifier.classify(unseen)]
    assert bundle.manifest.space == "poincare"
    assert np.mean(np.array(labels) == ["uninfected", "parasitized"] * 10) >= 0.8


def test_an_encoders_student_takes_over_its_kernel_and_impostor_distribution(tmp_path, context):
    folder = write_people(tmp_path / "crops", range(24), range(2))
    settings = ("teacher.model=reid", "model.backbone=cnn4", "model.input_size=[32,16]", "schedule.batch_size=16")
    run, bundle = trained(context, "distil", folder, *settings, "schedule.epochs=30")
    teacher, curve = context.bundle("reid").manifest, run.load_best()["student"]
    assert (bundle.manifest.kernel_parameters, Model(bundle).dimensions) == (teacher.kernel_parameters, 512)
    assert curve[-1]["score"] > curve[0]["score"] + 0.1
    assert bundle.manifest.strangers.centre < teacher.strangers.centre
