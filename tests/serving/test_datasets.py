"""The rules for folders and tables, which galleries, pages and training share."""

import subprocess
import sys
import unicodedata
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curvelens.models.errors import DataError
from curvelens.serving.datasets.attributes import read_attributes
from curvelens.serving.datasets.layout import read_layout
from curvelens.serving.datasets.lookup import Names
from curvelens.serving.datasets.reading import read_paths, read_upload

ZOE_ON_MACOS = unicodedata.normalize("NFD", "Zoë")


def write(folder, *images, **tables):
    for name, text in (dict.fromkeys(images, "") | {f"{stem}.csv": text for stem, text in tables.items()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return folder


def labels(found):
    return {sample.path.name: sample.label for sample in found.samples}


@pytest.fixture(params=["a folder", "a shell's *", "an upload"])
def read(request, tmp_path):
    def reading(*images, people=False, **tables):
        folder = write(tmp_path / "photos", *images, **tables)
        if request.param == "an upload":
            files = (file for file in sorted(folder.rglob("*")) if file.is_file())
            sent = {PurePosixPath(file.relative_to(tmp_path)): file.read_bytes for file in files}
            return read_upload(sent, people=people)
        return read_paths([folder] if request.param == "a folder" else sorted(folder.iterdir()), people=people)

    return reading


@pytest.mark.parametrize(
    "expected",
    [
        {"0002_c1s1_000451_03.jpg": "0002 - 1", "0000_c6s1_1_1.jpg": "- - 6", "-1_c3s2_1_1.jpg": "- - 3"},
        {"all/0002_c1s1_1_0.jpg": "0002 - 1", "all/0003_c2s1_1_0.jpg": "0003 - 2"},
        {"Ada/0002_c1s1_1_0.jpg": "Ada - 1", "Bo/0001_c2.jpg": "Bo - 2", "Bo/0002_c2.jpg": "Bo - 2"},
        {"cam 2/Ada/1.jpg": "Ada - 2", "Ada/Camera_3/1.jpg": "Ada - 3", "c4/pic5.jpg": "c4 - -"},
        {"IMG_0001.JPG": "- - -", "20270104_cam3.png": "- - 3", "camp.jpg": "- - -", "x_camB_1.jpg": "- - B"},
        {"cam_a/Ada/1.jpg": "Ada - a", "CamB/Ada/1.jpg": "Ada - B", "c3/Bo/1.jpg": "Bo - 3"},
        {"Ada/A/1.jpg": "Ada - A", "Ada/B/1.jpg": "Ada - B", "Bo/A/1.jpg": "Bo - A"},
        {"Ada/cam1/1.jpg": "Ada - 1", "Ada/cam2/1.jpg": "Ada - 2"},
        {"Ada/1.jpg": "Ada - -", "Ada/old/2.jpg": "Ada - -", "Ada/old/3.jpg": "Ada - -"},
        {"Val/1.jpg": "Val - -", "Dev/cam1/1.jpg": "Dev - 1", "Ada/1.jpg": "Ada - -"},
        {"Val/monday/1.jpg": "Val - -", "Ada/friday/1.jpg": "Ada - -"},
        {"Query/0001_c1.jpg": "0001 query 1", "Bounding_Box_Test/0001_c2.jpg": "0001 test 2"},
        {"train/Forest/1.jpg": "Forest train -"},
        {"set/TRAIN/Forest/1.jpg": "Forest train -", "set/test_set/River/1.jpg": "River test -"},
        {"cover.jpg": "- - -", "a/b/Forest/1.jpg": "Forest - -", "a/b/River/1.jpg": "River - -"},
        {"train/images/Forest/1.jpg": "Forest train -", "val/images/River/1.jpg": "River val -"},
        {"train/train/Forest/1.jpg": "Forest train -", "test/test/River/1.jpg": "River test -"},
        {"train/train/1.jpg": "train train -", "train/bus/1.jpg": "bus train -", "test/1.jpg": "- test -"},
        {"train/1.jpg": "train - -", "bus/1.jpg": "bus - -", "gallery/1.jpg": "gallery - -"},
        {"Forest/train/1.jpg": "Forest train -", "River/test/1.jpg": "River test -"},
        {f"{ZOE_ON_MACOS}/1.jpg": "Zoë - -", "Zoë/2.jpg": "Zoë - -"},
    ],
    ids=lambda expected: next(iter(expected)),
)
def test_paths_give_labels_parts_and_cameras(expected):
    layout = read_layout(list(expected), people=True)
    assert [" ".join(str(each or "-") for each in place[:3]) for place in layout.places] == list(expected.values())
    assert layout.doubt is None


@settings(derandomize=True, max_examples=60)
@given(
    st.sets(st.sampled_from(["Forest", "River", "Zoë", "007", "sea lake"]), min_size=2),
    st.lists(st.sampled_from(["set", "data", "2750"]), max_size=3),
    st.sampled_from([[""], ["train/"], ["Train/", "VAL/", "test/"], ["query/", "gallery/"]]),
    st.sampled_from(["{label}", "{label}/cam{camera}", "cam{camera}/{label}"]),
)
def test_wrappers_parts_and_cameras_never_change_a_label(classes, wrappers, parts, form):
    images = [(part, label, camera) for part in parts for label in sorted(classes) for camera in (1, 2)]
    names = ["/".join([*wrappers, part + form.format(label=label, camera=at), "1.jpg"]) for part, label, at in images]
    found = [(place.label, place.camera) for place in read_layout(names, people=True).places]
    assert found == [(label, camera if "cam" in form else None) for _, label, camera in images]


def test_class_folders_loose_photos_and_a_stray_table(read):
    found = read("Forest/a.jpg", "River/b.jpg", "loose.jpg", "README.txt", prices="product,price\ntea,3\n")
    assert labels(found) == {"a.jpg": "Forest", "b.jpg": "River", "loose.jpg": None}
    assert [note[:23] for note in found.notes] == ["Passed over prices.csv."]


@pytest.mark.parametrize("table", ["file,label\nother.jpg,x\n", "image,x,label\n" + "Forest/a.jpg,1,ring\n" * 5])
def test_a_table_of_other_images_or_of_boxes_is_passed_over(read, table):
    found = read("Forest/a.jpg", "River/b.jpg", **{"Forest/cells": table.replace("Forest/", "")})
    assert (labels(found), len(found.samples), len(found.notes)) == ({"a.jpg": "Forest", "b.jpg": "River"}, 2, 1)


def test_parts_and_cameras_are_passed_through(read):
    found = read("train/Ada/cam1/a.jpg", "train/cam_b/Bo/b.jpg", "Test/c.jpg", people=True)
    assert {each.path.name: (each.label, each.split, each.camera) for each in found.samples} == {
        "a.jpg": ("Ada", "train", 1),
        "b.jpg": ("Bo", "train", "b"),
        "c.jpg": (None, "test", None),
    }


def test_a_table_wins_for_the_images_that_it_lists(read):
    found = read("Forest/a.jpg", "Forest/b.jpg", "River/c.jpg", fixes="file,label\nb.jpg,Sea\n")
    assert (labels(found), len(found.samples)) == ({"a.jpg": "Forest", "b.jpg": "Sea", "c.jpg": "River"}, 3)
    assert "fixes.csv" in found.notes[0]


def test_a_table_of_ids_and_cameras_leaves_the_folders_their_labels(read):
    found = read("Ada/a.jpg", "Bo/b.jpg", facts="id,file,camid\n1,Ada/a.jpg,Door\n2,Bo/b.jpg,Cam 2\n")
    assert [(each.label, each.camera) for each in found.samples] == [("Ada", "Door"), ("Bo", 2)]


def test_the_folder_of_a_tables_images_is_no_class(read):
    assert labels(read("images/a.jpg", "images/b.jpg", t="file,label\na.jpg,x\n")) == {"a.jpg": "x", "b.jpg": None}


@pytest.mark.parametrize(("stored", "written"), [(ZOE_ON_MACOS, "Zoë"), ("Zoë", ZOE_ON_MACOS), (ZOE_ON_MACOS, "ZOË")])
def test_a_file_is_found_however_its_name_is_spelled(read, tmp_path, stored, written):
    found = read(f"{stored}/{stored}.png", t=f"path,label\n{written}\\{written}.PNG,{ZOE_ON_MACOS}\n")
    assert (
        labels(found) == labels(read_paths([tmp_path / "photos" / "t.csv"], people=False)) == {f"{stored}.png": "Zoë"}
    )


def test_names_that_differ_only_in_case_are_never_confused():
    names = Names([("ab", 1), ("AB", 2), (ZOE_ON_MACOS, 3), ("ZOË", 4)])
    assert [names.get(name) for name in ("ab", "AB", "Ab", "Zoë")] == [1, 2, None, 3]


@pytest.mark.parametrize("foot", ["Total,2,", ",TOTAL:,2", "2,,Sum", "Grand Total,,\n,,\nAverage,,1.5", "Total: 2,,"])
def test_totals_are_no_images_and_a_class_may_be_called_total(read, foot):
    found = read("a.jpg", "b.jpg", t=f"path,label,size\na.jpg,Shell,1\nb.jpg,Total,2\n{foot}\n")
    assert [(each.name, each.label) for each in found.samples] == [("a.jpg", "Shell"), ("b.jpg", "Total")]


@pytest.mark.parametrize(
    ("columns", "people", "chosen"),
    [
        ("name,Label", False, "Label"),
        ("id,category", False, "category"),
        ("id,category", True, "id"),
        ("name,class", False, "class"),
        ("class,person", True, "person"),
        ("name,PID", True, "PID"),
        ("id,person_id", True, "person_id"),
        ("name,category", False, None),
        ("name,category", True, None),
        ("person,class", False, None),
    ],
)
def test_one_column_is_the_label_or_the_table_is_refused(tmp_path, columns, people, chosen):
    table = write(tmp_path, "a.jpg", t=f"path,{columns}\na.jpg,{columns}\n") / "t.csv"
    if chosen:
        assert labels(read_paths([table], people=people)) == {"a.jpg": chosen}
    else:
        with pytest.raises(DataError, match="either {} or {} could be the label".format(*columns.split(","))):
            read_paths([table], people=people)


def test_two_tables_of_the_same_images_are_not_chosen_between(tmp_path):
    tables = {"old": "path,label\na.jpg,x\n", "new": "path,label\na.jpg,y\n"}
    with pytest.raises(DataError, match=r"new\.csv, old\.csv\. Name one"):
        read_paths([write(tmp_path, "a.jpg", **tables)], people=False)
    assert labels(read_paths([tmp_path, tmp_path / "new.csv"], people=False)) == {"a.jpg": "y"}


def test_named_files_are_labelled_from_their_common_root(tmp_path):
    write(tmp_path, "set/train/Forest/a.jpg", "set/train/River/b.jpg", "set/test/River/c.jpg", "set/train/River/d.jpg")
    expected = {"a.jpg": "Forest", "b.jpg": "River", "c.jpg": "River", "d.jpg": "River"}
    for pattern in ("set/*/*/*.jpg", "set/*/*", "set/*", "*"):
        assert labels(read_paths(list(tmp_path.glob(pattern)), people=False)) == expected
    for pattern in ("set/train/River/*.jpg", "set/train/River"):
        assert labels(read_paths(list(tmp_path.glob(pattern)), people=False)) == {"b.jpg": None, "d.jpg": None}


def test_named_folders_of_folders_are_each_a_data_set(tmp_path):
    write(tmp_path, "monday/Ada/a.jpg", "tuesday/Ada/b.jpg", "tuesday/Bo/c.jpg")
    apart, whole = (read_paths(paths, people=True) for paths in (list(tmp_path.iterdir()), [tmp_path]))
    assert labels(apart) == {"a.jpg": "Ada", "b.jpg": "Ada", "c.jpg": "Bo"}
    assert labels(whole) == {"a.jpg": "monday", "b.jpg": "tuesday", "c.jpg": "tuesday"}
    assert "the folders in monday, tuesday" in apart.notes[0]
    assert "outer folders (monday, tuesday), though the folders in them repeat (Ada)" in whole.notes[0]


def test_a_folder_that_may_be_a_part_or_a_class_is_refused(read):
    with pytest.raises(DataError, match=r"train may be a part of the data or a class.* beside bus, car"):
        read("train/steam/a.jpg", "bus/b.jpg", "car/c.jpg")


def classes(foot):
    table = f"class,a,b\nx,1.5,0\ny,0.25,yes\nz,0,1\n{foot}\n"
    return [name for name, _ in read_attributes("t", table.encode(), ["a", "b"])][3:]


@pytest.mark.parametrize(
    "foot", ["Total,1.75,2", "SUM:,1.8,2", "Total,1.75,", "Total,,", ",1.75,2", "Total,1.75,2\nAverage,0.58,0.67"]
)
def test_totals_of_attributes_are_no_class(foot):
    assert classes(foot) == []


@pytest.mark.parametrize(
    ("foot", "expected"),
    [
        ("Total,0.5,0", ["Total"]),
        ("Average,0,no\nTotal,1.75,2", ["Average"]),
        ("Mean,0.58,0.67\nLast,0,0", ["Mean", "Last"]),
        (f"{ZOE_ON_MACOS},1.75,2", ["Zoë"]),
    ],
)
def test_a_class_may_be_called_total(foot, expected):
    assert classes(foot) == expected


@pytest.mark.parametrize("foot", ["Total,9,2", "Average,0.2,0.1"])
def test_a_total_that_does_not_add_up_is_refused(foot):
    with pytest.raises(DataError, match=r"line 5: \w+ may be a class or a summary"):
        classes(foot)


def test_reading_needs_neither_torch_nor_faiss():
    script = "import sys, curvelens.serving.datasets.reading; assert not {'torch', 'faiss'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
