import re
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from curvelens.models.errors import DataError
from curvelens.training.data import cache as caching
from curvelens.training.data.audit import audit
from curvelens.training.data.examples import Example, hold_out
from curvelens.training.data.folders import given_parts, read_classes, unused_notes
from curvelens.training.tasks.fewshot.data import read_parts
from curvelens.training.tasks.malaria.data.marks import match, read_marks
from curvelens.training.tasks.zeroshot.data import read_zero_shot
from tests.pictures import cell, write_classes

PATIENT = re.compile(r"^C\d+")


@pytest.fixture
def classes(tmp_path):
    return write_classes(tmp_path / "cells", patients=3, each=2)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("cdefghij")), min_size=1), st.floats(0, 0.9))
def test_holding_out_never_splits_a_group_or_empties_a_class(pairs, share):
    kept, held = hold_out([Example(None, *pair) for pair in pairs], share, seed=0)
    assert len(kept) + len(held) == len(pairs)
    assert not {each.group for each in kept} & {each.group for each in held}
    assert {each.label for each in kept} == {label for label, _ in pairs}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("patient,split\nC0,train\nC1,val\nC2,test\n", "utf-8"),
        ("Our split\r\n\r\nSplit;Group\r\nTraining;c0\r\n;\r\n Validation ;C1\r\nTEST;C2", "utf-8-sig"),
        ("patient,split,cells\nC0,train,4\nC1,val,4\nC2,test,4\nTotal,,12\n", "utf-8"),
        ("group\tpart\nC0\ttrain\nC1\tval\nC2\ttest\n", "utf-16"),
    ],
)
def test_a_table_of_splits_is_read_as_people_save_it(classes, text, encoding):
    (classes / "splits.csv").write_bytes(text.encode(encoding))
    parts = given_parts(classes, PATIENT, None)
    assert {part: {each.group for each in examples} for part, examples in parts.items()} == {
        "train": {"c0"},
        "val": {"c1"},
        "test": {"c2"},
    }


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("C0,train\nC0,test", "line 3.*two parts"), ("C0,holdout", "line 2.*holdout"), ("C0,train", "no row.*C1")],
)
def test_a_faulty_table_names_its_fault(classes, rows, cause):
    (classes / "splits.csv").write_text(f"patient,split\n{rows}")
    with pytest.raises(DataError, match=cause):
        given_parts(classes, PATIENT, None)


def test_a_patient_in_two_parts_is_refused(classes, tmp_path):
    for part in ("train", "test"):
        shutil.copytree(classes, tmp_path / "parts" / part)
    with pytest.raises(DataError, match="in both"):
        given_parts(tmp_path / "parts", PATIENT, None)


def test_the_audit_names_every_problem(classes, context):
    (classes / "Uninfected" / "broken.PNG").write_bytes(b"x")
    (classes / "Uninfected" / "Thumbs.db").write_bytes(b"x")
    (classes / "loose.png").write_bytes(cell(20))
    for name in ("empty", "Él solo"):
        (classes / name).mkdir()
    (classes / "Él solo" / "só esta.JPG").write_bytes(cell(21))
    found = audit({"train": read_classes(classes)}, context.cache, unused_notes(classes))
    told = "\n".join(found.notes)
    assert len(found.parts["train"]) == 13
    for words in (
        "3 classes",
        "broken.PNG: This is not",
        "loose.png",
        "empty has no",
        "imbalance",
        "validated (1):\n  Él",
    ):
        assert words in told
    assert "Thumbs" not in told


def test_a_copy_in_another_format_never_lies_on_both_sides(classes, tmp_path, context):
    shutil.copytree(classes, tmp_path / "parts" / "Train")
    (held := tmp_path / "parts" / "test" / "uninfected").mkdir(parents=True)
    Image.open(classes / "Uninfected" / "C0_0.png").save(held / "copy.bmp")
    shutil.copy(classes / "Uninfected" / "C1_2.png", tmp_path / "parts" / "Train" / "Uninfected" / "again.png")
    found = audit(given_parts(tmp_path / "parts", None, None), context.cache)
    groups = {each.path.name: each.group for each in found.parts["train"] if each.label == "Uninfected"}
    assert "C0_0.png" not in groups
    assert groups["again.png"] == groups["C1_2.png"]
    assert found.parts["test"][0].label == "Uninfected"
    assert "a duplicate of a test image" in "".join(found.notes)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("path,label,group\nx/é 1.png,Café,A\nx/2.png,Café,B\nx/3.png,tea,B\n", "utf-8"),
        (
            "Photos\r\n\r\nClass;File name;Patient\r\nCafé;x\\É 1.PNG;a\r\n;;\r\n café ;./x/2.png;b\r\ntea;x/3.png;B",
            "cp1252",
        ),
        ("image\tlabel\tgroup\nx/e\u0301 1.png\tCafé\ta\nx/2.png\tCafe\u0301\tb\nx/3.png\ttea\tb\n", "utf-16"),
    ],
)
def test_a_table_of_labels_is_read_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "x").mkdir()
    for name in ("é 1", "2", "3"):
        (tmp_path / "x" / f"{name}.png").touch()
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    for source in (tmp_path, tmp_path / "labels.csv"):
        read = [(each.path.name, each.label, each.group) for each in read_classes(source)]
        assert read == [("é 1.png", "Café", "a"), ("2.png", "Café", "b"), ("3.png", "tea", "b")]


def test_a_table_corrects_class_folders_under_a_wrapper_and_a_stray_one_is_named(tmp_path):
    classes = write_classes(tmp_path / "set" / "Train", patients=1, each=2)
    (classes / "fixes.csv").write_text("file,category\nUninfected/C0_0.png,PARASITIZED\nTotal,1\n")
    (tmp_path / "prices.csv").write_text("product,price\ntea,3\n")
    (train,) = given_parts(tmp_path, None, None).values()
    assert Counter(each.label for each in train) == {"Parasitized": 3, "Uninfected": 1}
    assert all(name in " ".join(unused_notes(tmp_path)) for name in ("prices.csv", "fixes.csv", "set only wraps"))


def test_a_table_that_is_named_as_the_data_has_no_parts_but_its_own(classes, tmp_path):
    shutil.move(classes, tmp_path / "train")
    (tmp_path / "train.csv").write_text("path,label\ntrain/Uninfected/C0_0.png,x\n")
    assert given_parts(tmp_path / "train.csv", None, None) is None


def test_a_lone_table_of_validation_images_leaves_the_rest_to_training(classes):
    (classes / "val.csv").write_text("path\nUninfected/C0_0.png\n")
    assert {part: len(each) for part, each in given_parts(classes, None, None).items()} == {"val": 1, "train": 11}


def test_a_table_with_a_group_in_two_parts_is_refused(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "t.csv").write_text("path,label,group,split\na.png,x,P1,train\nb.png,x,p1,Test\n")
    with pytest.raises(DataError, match=r"group p1 .* in both train and test"):
        given_parts(tmp_path / "t.csv", None, None)


def test_an_interrupted_cache_resumes(classes, tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "_MOST_AT_ONCE", 4)
    paths, seen = sorted(classes.rglob("*.png")), []

    def stop(doing, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        caching.Cache(tmp_path / "a", report=stop).pixels(paths, (8, 8))
    with next(tmp_path.glob("a/*.rows")).open("ab") as torn:
        torn.write(b"half a row")
    resumed = caching.Cache(tmp_path / "a", report=lambda _, done, total: seen.append(done)).pixels(paths, (8, 8))
    assert seen == [8, 12]
    assert np.array_equal(resumed[:], caching.Cache(tmp_path / "b").pixels(paths, (8, 8))[:])


def test_marks_take_decimal_commas_and_any_letter_case(tmp_path):
    (tmp_path / "A.JPG").touch()
    (tmp_path / "cells.csv").write_text("Image;X;Y;Diameter;Label\na.jpg;1,5;2;30;White  Cell\n")
    (marks,) = read_marks(tmp_path).values()
    assert (marks.circles.tolist(), marks.labels.tolist()) == ([[1.5, 2, 30]], ["white cell"])


def test_marks_find_a_photo_as_macos_spells_it_and_totals_are_no_cell(tmp_path):
    (photo := tmp_path / "Zoe\u0308.jpg").touch()
    (tmp_path / "cells.csv").write_text("image,x,y,diameter,label\nZoë.jpg,1,2,30,ring\nMean,1,2,30,\n", "utf-8")
    assert {path: len(marks.labels) for path, marks in read_marks(tmp_path).items()} == {photo: 1}


def test_lists_of_classes_find_their_folders_as_macos_spells_them(tmp_path):
    for name in ("Zoe\u0308", "E\u0301mile"):
        (tmp_path / "images" / name).mkdir(parents=True)
        (tmp_path / "images" / name / "1.png").touch()
    lists = {"classes": "1 Zoë\n2 émile", "attributes": "1 red", "testclasses": "émile", "test_seen_PS": ""}
    lists |= {"class_attribute_labels_continuous": "0\n1", "train": "zoë", "test": "Émile"}
    for stem, text in lists.items():
        (tmp_path / f"{stem}.txt").write_text(f"{text}\n", "utf-8")
    assert read_zero_shot(tmp_path, None).seen.tolist() == [True, False]
    assert [list(part) for part in read_parts(tmp_path, tmp_path).values()] == [["Zoë"], ["Émile"]]


@pytest.mark.parametrize(("separator", "number"), [(",", '"1,054"'), (";", "1.054")])
def test_an_ambiguous_number_is_not_guessed(tmp_path, separator, number):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "cells.csv").write_text(f"image x y diameter label\na.jpg {number} 2 30 ring".replace(" ", separator))
    with pytest.raises(DataError, match=r"line 2.*thousands"):
        read_marks(tmp_path)


def test_cells_match_one_to_one_within_half_a_diameter():
    found, marked = np.array([[1, 0, 9], [2, 0, 9], [106, 0, 9]]), np.array([[0, 0, 10], [100, 0, 10]])
    assert [each.tolist() for each in match(found, marked)] == [[0], [0]]
