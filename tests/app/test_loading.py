from pathlib import PurePath, PurePosixPath

import pytest

from curvelens.app import loading
from curvelens.models.errors import DataError, ImageError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.file_names import read_names

CLEAN = "path,label,camera,time,height\nx/a.jpg,Zoë,3,2027-01-04T13:05:00,1.8\nb.jpg,007,12,2027-01-13T09:00:00,2\n"


def read(text, encoding="utf-8"):
    entries = loading.from_table("people.csv", text.encode(encoding), lambda path: ImageSource.from_bytes(b""))
    return [(image.name, caption.label, caption.metadata) for image, caption in entries]


def with_times(first, second):
    return CLEAN.replace("2027-01-04T13:05:00", first).replace("2027-01-13T09:00:00", second)


def test_a_clean_table():
    assert read(CLEAN) == [
        ("x/a.jpg", "Zoë", {"camera": 3, "time": "2027-01-04T13:05:00", "height": 1.8}),
        ("b.jpg", "007", {"camera": 12, "time": "2027-01-13T09:00:00", "height": 2}),
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace("1.8", "1,8").replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (f"Photo\n,,,,\n{CLEAN},,,,\n\n", "cp1252"),
        ("sep=;\n" + CLEAN.replace(",", "; ").replace("x/a", "x\\a"), "utf-8"),
        (
            CLEAN.replace("path,label,camera,time", "File_Name,PERSON,Cam ID,Timestamp").replace(",3,", ",cam03,"),
            "utf-8",
        ),
        (CLEAN.replace("time,", "date,time,").replace("T", ","), "utf-8"),
        (with_times("04/01/2027 13:05", "13/01/2027 09:00"), "utf-8"),
        (with_times("1/4/27 1:05 PM", "1/13/27 9:00 AM"), "utf-8"),
        (with_times("4.1.2027 13:05", "2027/01/13 09:00"), "utf-8"),
        (with_times("4 Jan 2027 13:05", '"January 13, 2027 9am"'), "utf-8"),
        (with_times("46391.5451389", "2027:01:13 09:00:00"), "utf-8"),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_like_a_clean_one(text, encoding):
    assert read(text, encoding) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (with_times("04/01/2027 13:05", "05/01/2027"), "line 2: 04/01/2027 may have the day or the month first"),
        (with_times("14/01/2027", "01/15/2027"), "line 2 puts the day before the month, and .* line 3"),
        (with_times("13:05", "09:00"), "line 2: '13:05' is no date"),
        (with_times("2027-01-04", "2027-02-30"), "line 3"),
        (CLEAN.replace("b.jpg", ""), "line 3: path is empty"),
        (CLEAN.replace("path", "where"), "header row with the columns path"),
        ("PK\3\4\0\0", "Save it as plain text or CSV"),
    ],
)
def test_a_doubtful_table_is_refused_by_its_cause(text, cause):
    with pytest.raises(DataError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["0002_c1s1_000451_03.jpg", "0000_c6s1_1_1.jpg", "-1_c3s2_1_1.jpg"], [("0002", 1), (None, 6), (None, 3)]),
        (["all/0002_c1s1_1_0.jpg", "all/0003_c2s1_1_0.jpg"], [("0002", 1), ("0003", 2)]),
        (["Ada/0002_c1s1_1_0.jpg", "Bo/0001_c2.jpg", "Bo/0002_c2.jpg"], [("Ada", 1), ("Bo", 2), ("Bo", 2)]),
        (["cam 2/Ada/1.jpg", "Ada/Camera_3/1.jpg", "c4/pic5.jpg"], [("Ada", 2), ("Ada", 3), ("c4", None)]),
        (["IMG_0001.JPG", "20270104_cam3.png"], [(None, None), (None, 3)]),
    ],
)
def test_people_and_cameras_are_read_from_paths(names, expected):
    assert [seen[:2] for seen in read_names(list(map(PurePath, names)))] == expected


def test_times_are_read_from_names():
    names = ["cam3_2027-01-04_13-05-22.jpg", "IMG_20270104_130522.jpg", "20270104T130522.png", "20279999999999.jpg"]
    assert [str(seen.time) for seen in read_names(list(map(PurePath, names)))] == ["2027-01-04 13:05:22"] * 3 + ["None"]


def test_a_table_that_came_with_its_images_never_takes_one_persons_file_for_anothers():
    sent = ["all/Ada/1.jpg", "all/Bo/1.jpg", "all/Bo/[2].jpg", "all/Thumbs.db", "all/.git/x"]
    images = loading.in_folder([ImageSource.from_bytes(name.encode(), name) for name in sent])
    find = loading.finder(images)
    assert len(images) == 3
    assert [find(PurePosixPath(path)).read() for path in ("C:/all/Bo/1.jpg", "[2].jpg")] == [
        b"all/Bo/1.jpg",
        b"all/Bo/[2].jpg",
    ]
    for path in ("1.jpg", "Cy/1.jpg", "Ada/[2].jpg"):
        with pytest.raises(ImageError, match="of the files sent"):
            find(PurePosixPath(path)).read()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *dict.fromkeys(("1234,5", "1.234,5", "1,234.5", "1\xa0234,5", "1.2345E+03", "1'234.5"), 1234.5).items(),
        ("1.234.567", 1234567),
        *((code, code) for code in ("1,234", "007", "+49 30", "12E4", "1.2.3", "4 7", "1234567890123456", "NaN")),
    ],
)
def test_a_further_column_is_a_number_only_beyond_doubt(text, value):
    assert read(f"path;more\na.jpg;{text}")[0][2] == {"more": value}
