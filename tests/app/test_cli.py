import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from curvelens.serving.malaria.results import SmearOptions
from tests.pictures import cell, write_classes, write_slide
from tests.processes import curvelens
from tests.readings import photos, review, use_made_up_model


@pytest.fixture(params=["local", "served"])
def where(request, tmp_path):
    return ("--url", request.getfixturevalue("url")) if request.param == "served" else ("--home", tmp_path / "home")


def test_help_imports_nothing_heavy():
    script = "import sys, curvelens.app.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pydantic", "torch", "httpx", "rich", "PIL"} & set(loaded)


def test_classify_names_each_file_and_keeps_formulas_text(where, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("=SUM(1).png").write_bytes(cell(infected=True))
    Path("empty.png").touch()
    done = curvelens("classify", "malaria", "=SUM(1).png", "empty.png", "--csv", *where)
    good, bad = csv.DictReader(io.StringIO(done.stdout))
    assert (good["image"], good["label"], bad["note"]) == ("'=SUM(1).png", "parasitized", "The file is empty.")
    assert "1 of 2" in done.stderr


def test_embed_and_show_agree_on_the_model(where, tmp_path):
    (tmp_path / "cell.png").write_bytes(cell())
    info = json.loads(curvelens("models", "show", "malaria", "--json", *where).stdout)
    answer = json.loads(curvelens("embed", "malaria", tmp_path / "cell.png", "--json", *where).stdout)
    assert (info["space"], info["input_size"], info["metric"]) == ("sphere", [64, 64], answer["metric"])
    assert Path(info["graph"]).is_file()
    assert len(answer["results"][0]["embedding"]) == info["recipe"]["model"]["embedding_size"] + 1


def test_diagnose_reads_a_folder_of_slides_and_writes_their_files(where, tmp_path):
    day = tmp_path / "day"
    write_slide(day / "a.1", [1, 2], infected=8)
    write_slide(day / "b", [3])
    (day / "b" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    for _ in range(2):  # The second run must not take the first one's overlays for a slide.
        done = curvelens("diagnose", day, "--json", "--report", day / "out", "--overlays", day / "out", *where)
        verdicts = {each["details"]["name"]: each["verdict"] for each in json.loads(done.stdout)}
        assert verdicts == {"a.1": "positive", "b": "review"}
    assert "cut.jpg" in (day / "out" / "b.html").read_text()
    assert json.loads((day / "out" / "a.1.json").read_text())["verdict"] == "positive"
    assert len(list((day / "out" / "a.1").iterdir())) == 2
    assert json.loads(curvelens("diagnose", day / "b", "--json", *where).stdout)["verdict"] == "review"


def test_a_kept_slide_goes_from_diagnosis_to_deletion(where, tmp_path):
    first, second = sorted(write_slide(tmp_path / "kept by the cli", [1, 2], infected=8).iterdir())
    assert "POSITIVE" in curvelens("diagnose", first, "--keep", *where).stdout
    (entry,) = json.loads(curvelens("slides", "list", "by the cli", "--json", *where).stdout)["slides"]
    curvelens("slides", "add", entry["id"], second, *where)
    curvelens("slides", "report", entry["id"], "--out", tmp_path / "report.html", *where)
    assert second.name in (tmp_path / "report.html").read_text()
    curvelens("slides", "delete", entry["id"], *where)
    assert "no slide" in curvelens("slides", "show", entry["id"], *where, fails=True).stderr


def test_a_lab_is_fitted_from_folders(tmp_path):
    home = ("--home", tmp_path / "home")
    negative = write_slide(tmp_path / "negative", range(10, 24))
    curvelens("labs", "fit", "Clinic", negative, *home)
    assert "measured by Clinic" in curvelens("diagnose", negative, "--lab", "Clinic", *home).stdout
    assert json.loads(curvelens("slides", "list", "--json", *home).stdout)["total"] == 0


def test_a_lab_is_fitted_from_reviewed_slides_which_stay(service, tmp_path, monkeypatch):
    use_made_up_model(monkeypatch)
    ids = [review(service, service.slides.create(photos(range(n, n + 5), 3, 3), SmearOptions()), 3).id for n in (0, 5)]
    assert "It is used." in curvelens("labs", "fit", "Clinic", *ids, "--home", tmp_path / "home").stdout
    assert service.slides.find().total == 2


def test_evaluate_resamples_patients(where, tmp_path):
    done = curvelens("evaluate", "malaria", "--data", write_classes(tmp_path / "cells"), "--json", *where)
    evaluation = json.loads(done.stdout)
    assert (evaluation["images"], evaluation["groups"]) == (80, 8)
    assert evaluation["figures"][0]["value"] > 0.9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("classify", "nope", __file__), "no model 'nope'"),
        (("classify", "malaria", "missing.png"), "missing.png"),
        (("classify", "malaria", __file__), "not an image"),
        (("diagnose", __file__, "--haematocrit", "400"), "haematocrit"),
        (("models", "add", Path(__file__).parent), "not a bundle"),
        (("serve", "--port", "0"), "port"),
        (("export", __file__, "--out", "x"), "not a training run"),
    ],
)
def test_a_failure_is_one_clear_line(arguments, cause):
    (line,) = curvelens(*arguments, fails=True).stderr.splitlines()
    assert cause in line


def test_a_port_in_use_is_named(url):
    assert "--port" in curvelens("serve", "--port", url.rpartition(":")[2], fails=True).stderr
