import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curvelens.models.errors import DataError
from curvelens.training.data.folders import Example, given_parts, hold_out
from curvelens.training.data.labelled import load_classes
from curvelens.training.recipe import load_recipe
from curvelens.training.smears.marks import match, read_marks
from tests.pictures import write_classes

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


def test_images_are_decoded_once_and_unreadable_ones_named(classes, tmp_path, caplog):
    (classes / "Uninfected" / "C1_broken.png").write_bytes(b"x")
    first, second = (load_classes(load_recipe("malaria-cells"), classes, tmp_path / "cache") for _ in range(2))
    assert len(first.train) + len(first.val) == 12
    assert isinstance(second.train.pixels, np.memmap)
    assert caplog.text.count("C1_broken.png") == 1


def test_marks_take_decimal_commas_and_any_letter_case(tmp_path):
    (tmp_path / "A.JPG").touch()
    (tmp_path / "cells.csv").write_text("Image;X;Y;Diameter;Label\na.jpg;1,5;2;30;White  Cell\n")
    (marks,) = read_marks(tmp_path).values()
    assert (marks.circles.tolist(), marks.labels.tolist()) == ([[1.5, 2, 30]], ["white cell"])


@pytest.mark.parametrize(("separator", "number"), [(",", '"1,054"'), (";", "1.054")])
def test_an_ambiguous_number_is_not_guessed(tmp_path, separator, number):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "cells.csv").write_text(f"image x y diameter label\na.jpg {number} 2 30 ring".replace(" ", separator))
    with pytest.raises(DataError, match=r"line 2.*thousands"):
        read_marks(tmp_path)


def test_cells_match_one_to_one_within_half_a_diameter():
    found, marked = np.array([[1, 0, 9], [2, 0, 9], [106, 0, 9]]), np.array([[0, 0, 10], [100, 0, 10]])
    assert [each.tolist() for each in match(found, marked)] == [[0], [0]]
