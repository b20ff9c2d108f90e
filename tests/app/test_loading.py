import pytest

from curvelens.app import loading
from curvelens.models.errors import DataError, ImageError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.results import Addition

CLEAN = "path,label,camera,time,height\nx/a.jpg,Zoë,3,2027-01-04T13:05:00,1.8\nb.jpg,007,12,2027-01-13T09:00:00,2\n"


def upload(*names, people=True, **tables):
    files = [ImageSource.from_bytes(name.encode(), name) for name in names]
    files += [ImageSource.from_bytes(content, f"{stem}.csv") for stem, content in tables.items()]
    return loading.from_upload(files, people=people)


def read(text, encoding="utf-8"):
    entries, notes = upload("a.jpg", table=text.encode(encoding))
    if notes:
        raise DataError(notes[0])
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
        (f"```csv\n{CLEAN}```\n", "utf-8"),
        (f"{CLEAN}Total,2,,,3.8\n", "utf-8"),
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


def test_times_are_read_from_names():
    names = ["cam3_2027-01-04_13-05-22.jpg", "IMG_20270104_130522.jpg", "20270104T130522.png", "20279999999999.jpg"]
    times = [caption.metadata.get("time") for _, caption in upload(*names).entries]
    assert times == ["2027-01-04T13:05:22"] * 3 + [None]


def test_a_table_that_came_with_its_images_never_takes_one_persons_file_for_anothers():
    sent = ["all/Ada/1.jpg", "all/Bo/1.jpg", "all/Bo/[2].jpg", "all/Thumbs.db", "all/.git/x"]
    table = b"path\nC:/all/Bo/1.jpg\n[2].jpg\n1.jpg\nCy/1.jpg\nAda/[2].jpg"
    first, second, *missing, unlisted = (image for image, _ in upload(*sent, table=table).entries)
    assert [image.read() for image in (first, second, unlisted)] == [
        b"all/Bo/1.jpg",
        b"all/Bo/[2].jpg",
        b"all/Ada/1.jpg",
    ]
    assert len(missing) == 3
    for image in missing:
        with pytest.raises(ImageError, match="of the files sent"):
            image.read()


def test_a_group_a_split_and_a_second_name_stay_metadata():
    ((_, label, metadata),) = read("path,person,name,Group,split\na.jpg,7,Ada,north,holdout")
    assert (label, metadata) == ("7", {"name": "Ada", "Group": "north", "split": "holdout"})


def test_a_set_of_classes_has_no_cameras_and_no_market_names():
    entries = upload("all/cam1/0002_c1s1_1_0.jpg", "all/cam1/0003_c2s1_1_0.jpg", "all/x/c3.jpg", people=False).entries
    assert [(caption.label, caption.metadata) for _, caption in entries] == [("cam1", {}), ("cam1", {}), ("x", {})]


def test_the_summary_counts_photos_with_no_label_and_ends_with_the_notes():
    results = [Addition(id="", name="", label=label, added=True) for label in ("a", None, None)]
    assert loading.summary(results, ["Passed over."]) == "Added 3. With no label: 2. Passed over."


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
