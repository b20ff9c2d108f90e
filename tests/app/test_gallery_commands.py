import csv
import io
import json

import numpy as np
import pytest

from tests.people import clustered, crop, person_image, write_people
from tests.processes import curvelens


@pytest.mark.parametrize("remote", [False, True])
def test_a_folder_is_loaded_searched_corrected_moved_and_erased(tmp_path, url, remote):
    def gallery(*arguments, **options):
        return curvelens(
            "gallery", *arguments, *(("--url", url) if remote else ("--home", tmp_path / "home")), **options
        )

    folder, query = write_people(tmp_path / "crops", range(1, 11), range(3)), tmp_path / "query.jpg"
    (folder / "notes.doc").write_text("No image.")
    query.write_bytes(crop(4, 9).read())
    (tmp_path / "more.csv").write_text("Visitors\nfile;person;camera\nquery.jpg;=Ada;Door\nmissing.jpg;Bo;Door\n")
    gallery("create", "lobby")
    assert "Added 30. Could not be used: 1." in gallery("add", "lobby", folder).stdout
    assert "Added 0. There already: 30." in gallery("add", "lobby", folder).stdout
    assert "query.jpg: Matches 0004." in gallery("search", "lobby", query).stdout
    assert "missing.jpg: The file cannot be read" in gallery("add", "lobby", tmp_path / "more.csv").stderr

    table = gallery("search", "lobby", query, "-k", 2, "--filter", '{"camera": {"$in": [2, "Door"]}}', "--csv").stdout
    hits = list(csv.DictReader(io.StringIO(table)))
    assert [(hit["label"], hit["camera"]) for hit in hits] == [("'=Ada", "Door"), ("0004", "2")]
    gallery("merge", "lobby", "=Ada", "--into", "0004")
    assert "fitted to 10 of the gallery's labels" in gallery("calibrate", "lobby").stdout
    assert json.loads(gallery("calibrate", "lobby", "--threshold", 0.99, "--json").stdout)["basis"] == "override"

    gallery("export", "lobby", tmp_path / "lobby.zip")
    assert "exists" in gallery("export", "lobby", tmp_path / "lobby.zip", fails=True).stderr
    assert gallery("remove", "lobby", "--label", "0004").stdout == "Items erased: 4.\n"
    assert "Not in this gallery." in gallery("search", "lobby", query).stdout
    gallery("remove", "lobby")
    gallery("import", tmp_path / "lobby.zip")
    assert "malaria" in gallery("reembed", "lobby", "malaria").stdout
    assert json.loads(gallery("list", "lobby", "--label", "0004", "--json").stdout)["total"] == 4
    gallery("remove", "lobby")


def test_a_shells_star_loads_like_the_folder_and_a_set_of_classes_has_no_cameras(tmp_path):
    home, photos = ("--home", tmp_path / "home"), tmp_path / "photos"
    write_people(photos, range(2), range(2), "kind {who}/c{camera}.jpg")
    write_people(photos, [5], [0], "loose.jpg")
    (photos / "prices.csv").write_text("product,price\ntea,3\n")
    for model, metadata in (("reid", {"camera": 1}), ("malaria", {})):
        curvelens("gallery", "create", model, "--model", model, *home)
        told = curvelens("gallery", "add", model, *photos.iterdir(), *home).stdout
        assert told.startswith("Added 5. With no label: 1. Passed over prices.csv.")
        listed = json.loads(curvelens("gallery", "list", model, "--label", "kind 1", "--json", *home).stdout)["items"]
        assert (len(listed), listed[0]["name"], listed[0]["metadata"]) == (2, "kind 1/c1.jpg", metadata)
    assert "Added 0. There already: 5." in curvelens("gallery", "add", model, photos, *home).stdout


def test_warnings_are_printed_and_a_merged_class_is_taught_again(tmp_path):
    def gallery(*arguments):
        return curvelens("gallery", *arguments, "--home", tmp_path / "home")

    photos = write_people(tmp_path / "photos", range(2), [0], "{who}/{shot}.jpg")
    pages = photos / "0" / "pages.tif"
    person_image(0, 1).save(pages, save_all=True, append_images=[person_image(3)])
    gallery("create", "g")
    added = gallery("add", "g", photos)
    assert added.stdout == "Added 3. With a warning: 1.\n"
    for done in (
        added,
        gallery("search", "g", pages),
        gallery("classify", "g", pages),
        gallery("compare", pages, pages),
    ):
        assert "Page 2 was not read" in done.stderr
    gallery("merge", "g", "1", "--into", "0")
    assert gallery("add", "g", photos).stdout.startswith("Added 1. There already: 2.")


def test_vectors_come_from_numpy_files(tmp_path):
    home, vectors = ("--home", tmp_path / "home"), clustered(20, 1)
    np.save(tmp_path / "all.npy", vectors)
    np.save(tmp_path / "one.npy", vectors[5].astype(np.float64))
    curvelens("gallery", "create", "g", *home)
    added = json.loads(curvelens("gallery", "add", "g", tmp_path / "all.npy", "--json", *home).stdout)["results"]
    found = json.loads(curvelens("gallery", "search", "g", tmp_path / "one.npy", "--json", *home).stdout)
    assert found["results"][0]["hits"][0]["id"] == added[5]["id"]
