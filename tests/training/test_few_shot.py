import json

import numpy as np
import pytest
import timm
import torch

from curvelens.models.errors import DataError
from curvelens.models.geometry.kernels import KERNELS
from curvelens.models.nets.vit import IntermediateVit
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.tasks.fewshot.cifar import SUPERCLASSES
from curvelens.training.tasks.fewshot.data import read_parts, training_parts
from curvelens.training.tasks.fewshot.episodes import episodes
from curvelens.training.tasks.fewshot.training import EpisodicTraining
from tests.people import crop, write_people
from tests.processes import curvelens


def write(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(crop(1).read())
    return folder


def sizes(parts):
    return {part: {name: len(paths) for name, paths in classes.items()} for part, classes in parts.items()}


def test_part_folders_and_tables_are_read(tmp_path):
    folders = write(tmp_path / "tiered", "train/n01/1.jpg", "train/n01/2.jpg", "val/n02/1.jpg", "test/n03/1.jpg")
    tables = write(tmp_path / "mini", "images/a.jpg", "images/b.jpg", "images/c.jpg", "images/d.jpg")
    for part, rows in {"train": "a.jpg,n01\nb.jpg,n01", "val": "c.jpg,n02", "test": "d.jpg,n03"}.items():
        (tables / f"{part}.csv").write_text(f"filename,label\n{rows}\n")
    expected = {"train": {"n01": 2}, "val": {"n02": 1}, "test": {"n03": 1}}
    assert sizes(read_parts(folders, None)) == sizes(read_parts(tables, None)) == expected


@pytest.mark.parametrize(
    ("name", "counts"), [("fc100", [60, 20, 20]), ("cifar-fs", [64, 16, 20]), ("cub-fewshot", [100, 50, 50])]
)
def test_the_published_lists_divide_classes_wherever_their_folders_lie(data, tmp_path, name, counts):
    listed = data / "splits" / ("cifar-fs" if name == "fc100" else name)
    names = [np.ravel(entry)[-1] for file in listed.iterdir() for entry in json.loads(file.read_text())]
    write(tmp_path, *(f"{part}/{each}/1.png" for each in names for part in ("train", "test")))
    parts = sizes(read_parts(tmp_path, data / "splits" / name))
    assert [list(classes.values()) for classes in parts.values()] == [[2] * count for count in counts]
    if name != "cifar-fs":
        assert sizes(read_parts(tmp_path, tmp_path / name.removesuffix("-fewshot"))) == parts


def test_plain_folders_hold_whole_classes_out(tmp_path):
    train, val = training_parts(
        write(tmp_path, *(f"{each}/{n}.jpg" for each in "abcdef" for n in "12")), None, 0.2, seed=0
    )
    assert (len(val), sorted([*train, *val])) == (2, list("abcdef"))
    with pytest.raises(DataError, match="It takes four"):
        training_parts(write(tmp_path / "a" / "few", "x/1.jpg", "y/1.jpg"), None, 0.2, seed=0)


def test_episodes_are_seeded_and_support_and_queries_are_disjoint():
    classes = np.arange(8).repeat([30, 30, 30, 8, 8, 8, 8, 3])
    first, again = (list(episodes(classes, ways=5, shots=5, count=20)) for _ in range(2))
    for episode, repeated in zip(first, again, strict=True):
        assert np.array_equal(episode.queries, repeated.queries)
        assert not set(episode.support) & set(episode.queries)
        assert np.array_equal(classes[episode.support][::5][episode.query_classes], classes[episode.queries])


def test_intermediate_layers_leave_the_transformers_own_output_unchanged():
    vit, images = timm.create_model("test_vit", num_classes=0, dynamic_img_size=True).eval(), torch.randn(2, 3, 64, 96)
    features = IntermediateVit(vit, (64, 96), (1, 3))(images)
    assert features.shape[1] == 5 * vit.embed_dim
    torch.testing.assert_close(features[:, : vit.embed_dim], vit(images), atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return write_people(tmp_path_factory.mktemp("people"), range(14), range(7), "{who}/{shot}.jpg")


@pytest.mark.parametrize("mean", ["ball", "tangent"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_lowers_the_episodic_loss(people, context, kernel, mean):
    recipe = load_recipe(
        "fewshot-conv4", ["model.input_size=[16,16]", f"geometry.kernel={kernel}", f"episodes.mean={mean}"]
    )
    task = EpisodicTraining(recipe, people, context.cache)
    batch, optimiser = (
        [torch.tensor(task.batch([0], np.random.default_rng(0))[0])],
        torch.optim.Adam(task.model.parameters()),
    )
    before = task.loss(batch, 0)
    before.backward()
    optimiser.step()
    assert task.loss(batch, 0) < before


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("fewshot-conv4", ["model.input_size=[32,32]"]),
        (
            "fewshot",
            ["model.backbone=resnet10t", "model.pretrained=false", "model.taps=[]", "model.input_size=[64,64]"],
        ),
    ],
)
def test_a_trained_model_is_scored_on_episodes(people, tmp_path, recipe, settings):
    home, changes = (
        ("--home", tmp_path / "home"),
        [word for each in (*settings, "episodes.per_epoch=6") for word in ("--set", each)],
    )
    curvelens("train", recipe, "--data", people, "--out", tmp_path / "ours", "--epochs", 2, *changes, *home)
    new = write_people(tmp_path / "new", range(20, 28), range(7), "{who}/{shot}.jpg")
    scored = json.loads(
        curvelens("evaluate", tmp_path / "ours", "--data", new, "--episodes", 30, "--json", *home).stdout
    )
    assert [each["name"] for each in scored["figures"]] == ["all 8 classes at once", "5-way 1-shot", "5-way 5-shot"]
    assert all(0.6 < each["low"] <= each["value"] <= each["high"] for each in scored["figures"])


def test_each_cifar_superclass_lists_five_classes_in_the_published_order():
    assert all(len(names) == 5 and names == sorted(names) for names in SUPERCLASSES.values())
    assert len({name for names in SUPERCLASSES.values() for name in names}) == 100
