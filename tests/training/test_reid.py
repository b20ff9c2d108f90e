import csv
import io
import json
import re
import shutil
import tracemalloc
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image

from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import DataError
from curvelens.models.geometry.kernels import KERNELS
from curvelens.models.losses.learned_kernel import Geometry
from curvelens.models.nets.person import InstanceNorm, PersonArchitecture, PersonEncoder
from curvelens.serving.inference.results import Embedding
from curvelens.training.engine.recipe import load_recipe
from curvelens.training.tasks.reid.data import Identities, read_crops
from curvelens.training.tasks.reid.evaluation import evaluate_reid
from curvelens.training.tasks.reid.ranking import Embedded, ranking_metrics
from curvelens.training.tasks.reid.splitting import audit_people, training_crops
from curvelens.training.tasks.reid.training import ReidTraining
from tests.people import clustered, write_people
from tests.processes import curvelens

SMALL = ["model.backbone=resnet10t", "model.pretrained=false", "model.input_size=[64,32]", "model.embedding_size=32"]


def figures(queries, gallery, **options):
    return {each.name: each.value for each in ranking_metrics(KERNELS["rbf"](), queries, gallery, **options)}


def on_a_line(*crops):
    places, people, cameras = zip(*crops, strict=True)
    return Embedded(np.float32(places)[:, None], Identities(np.array(people), np.array(cameras)))


def test_the_protocol_by_hand():
    queries = on_a_line((0, "a", 1), (9, "only here", 1), (0, "", 1))
    gallery = on_a_line((0.1, "a", 1), (0.2, "b", 1), (0.3, "a", 2), (0.4, "", 2), (0.5, "a", 3), (9, "only here", 1))
    assert figures(queries, gallery) == {"rank-1": 0, "rank-5": 1, "rank-10": 1, "mAP": 0.5, "mINP": 0.5}


def test_reranking_helps_where_people_have_many_crops():
    vectors, people = clustered(40, 15, spread=1.1), np.arange(600) // 15
    crops = Embedded(vectors, Identities(people.astype(str), np.full(600, -1)))
    assert figures(crops, crops, rerank=True)["mAP"] > figures(crops, crops)["mAP"] + 0.05


def test_validation_people_are_never_trained_on_and_the_test_part_is_never_used(tmp_path, context):
    write_people(tmp_path / "bounding_box_train", range(10), range(2))
    write_people(tmp_path / "query", range(20, 30), range(2))
    train, val = (
        {crop.person for crop in part} for part in training_crops(audit_people(tmp_path, context.cache)[1], 0.3, 0)
    )
    assert (len(val), train & val, train | val) == (3, set(), {f"{who:04}" for who in range(1, 10)})
    with pytest.raises(DataError, match="a folder for each"):
        read_crops(write_people(tmp_path / "flat", range(5), range(2), "{who}-{shot}.jpg"))


def by_camera(paths):
    """Stands in for a model that sees the camera more than the person: only same-camera hits come first."""
    shots = [re.search(r"p(\d)s(\d)", each.name).groups() for each in paths]
    return [Embedding(name="", embedding=[9 * (int(shot) % 3), int(who) / 10]) for who, shot in shots]


@pytest.mark.parametrize(
    ("form", "header"),
    [
        ("{who}/cam{camera}/", None),
        ("set/Camera {camera}/{who}/", None),
        ("c{camera}/{who}/", None),
        ("{who}/cam_{letter}/", None),
        ("{who}/{letter}/", None),
        ("{who}/cam{letter}_", None),
        ("Test/{who:04}_c{camera}s1_0_", None),
        ("", "path,pid,camid"),
        ("images/", "File,Person_ID,Cam"),
        ("", "path,label,group"),
        ("{who}/", "path,title,camera_id"),
    ],
)
def test_same_camera_hits_never_count_wherever_the_camera_is_named(tmp_path, form, header):
    rows = [header]
    for who, shot in product(range(1, 4), range(6)):
        name = form.format(who=who, camera=shot % 3, letter="ABC"[shot % 3]) + f"p{who}s{shot}.jpg"
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        rows.append(f"{name},{who},{'ABC'[shot % 3]}")
    if header:
        (tmp_path / "crops.csv").write_text("\n".join(rows))
    scored = evaluate_reid(tmp_path, KERNELS["rbf"](), by_camera)
    assert (scored.images, scored.groups, scored.figures[0].value, scored.caveat) == (18, 3, 0, None)


def test_a_named_camera_is_the_same_one_in_the_query_and_in_the_gallery(tmp_path):
    for part, cameras in (("query", ["Door", "Hall"]), ("gallery", ["hall", "door"])):
        write_people(tmp_path / part, [1], range(2), "{shot}.jpg")
        (tmp_path / part / "t.csv").write_text("path,id,cam\n0.jpg,1,{}\n1.jpg,1,{}\n".format(*cameras))
    queries, gallery = ([crop.camera for crop in read_crops(tmp_path / part)] for part in ("query", "gallery"))
    assert queries == gallery[::-1] != gallery


def test_metrics_without_cameras_say_so_everywhere(tmp_path, context):
    data, caveat = write_people(tmp_path / "data", range(4), range(2), "{who}/{shot}.jpg"), "no cameras are known"
    model = shutil.copytree(BUILT_IN / "reid", tmp_path / "ours")
    evaluate = partial(curvelens, "evaluate", model, "--data", data, "--home", tmp_path / "home")
    assert caveat in evaluate().stdout
    assert caveat in json.loads(evaluate("--json").stdout)["caveat"]
    rows = list(csv.DictReader(io.StringIO(evaluate("--csv", "--record", "ours").stdout)))
    assert (rows[0]["figure"], all(caveat in row["note"] for row in rows)) == ("rank-1", True)
    assert any(title.startswith(f"ours ({caveat}") for title in Bundle.open(model).manifest.figures)
    assert caveat in "".join(audit_people(data, context.cache)[0].notes)
    assert "1 crops have no camera" in Identities(np.array(["a", "b", ""]), np.array([1, -1, -1])).titled("held out")


def test_instance_norm_is_the_same_in_training_and_in_serving():
    maps, layer = torch.randn(3, 8, 6, 4), InstanceNorm(8)
    layer.weight.data.normal_()
    torch.testing.assert_close(layer.train()(maps), layer.eval()(maps))


@pytest.mark.parametrize("backbone", ["resnet10t", "resnet26d"])
def test_timm_runs_the_layers_that_the_encoder_replaces(backbone):
    architecture = PersonArchitecture(backbone=backbone, pretrained=False, input_size=(64, 32))
    net, called = PersonEncoder(architecture, Geometry(), people=2).eval(), []
    replaced = [*(each for each in net.modules() if isinstance(each, InstanceNorm)), net.backbone.layer4]
    for layer in replaced:
        layer.register_forward_hook(lambda layer, *_: called.append(layer))
    net(torch.zeros(1, 64, 32, 3, dtype=torch.uint8))
    assert called == replaced
    assert len(called) == 3


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_trains_the_whole_encoder(tmp_path, context, kernel):
    recipe = load_recipe("reid", [*SMALL, f"geometry.kernel={kernel}", "loss.margin=1"])
    task = ReidTraining(recipe, write_people(tmp_path / "people", range(1, 7), range(3)), context.cache)
    pixels, people = task.batch(np.arange(12), np.random.default_rng(0))
    assert np.unique(people, return_counts=True)[1].tolist() == [4, 4, 4]
    task.loss([torch.tensor(pixels), torch.tensor(people)], 0.5).backward()
    gradients = [weight.grad for name, weight in task.model.named_parameters() if "alpha" not in name]
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert task.model.space.log_xi.grad != 0


def test_a_folder_for_each_person_becomes_a_model_that_finds_new_people(tmp_path):
    data, home = tmp_path / "data", ("--home", tmp_path / "home")
    for part, people, shots in (
        ("train", range(40), range(6)),
        ("query", range(50, 70), [0]),
        ("gallery", range(50, 80), [1, 2]),
    ):
        write_people(data / part, people, shots, "person {who}/cam{camera}_{shot}.jpg")
    settings = [word for setting in (*SMALL, "schedule.batch_size=32") for word in ("--set", setting)]
    trained = curvelens("train", "reid", "--data", data, "--out", tmp_path / "ours", "--epochs", 12, *settings, *home)
    assert "clipped share" in trained.stdout
    options = ("--data", data, "--rerank", "--picture", tmp_path / "ranked.png", "--json")
    scored = json.loads(curvelens("evaluate", tmp_path / "ours", *options, *home).stdout)
    assert (scored["images"], scored["figures"][1]["name"]) == (20, "rank-5")
    assert scored["figures"][1]["value"] > 0.8
    assert Image.open(tmp_path / "ranked.png").height > 1000


def test_reranking_a_large_gallery_needs_no_matrix_of_all_pairs():
    vectors, people = clustered(4_000, 5, dimensions=16), np.arange(20_000) // 5
    gallery = Embedded(vectors, Identities(people.astype(str), np.arange(20_000) % 5))
    queries = Embedded(vectors[:10], Identities(people[:10].astype(str), np.arange(10) % 5))
    tracemalloc.start()
    figures(queries, gallery, rerank=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20_000**2 / 10
