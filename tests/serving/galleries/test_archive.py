import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curvelens.models.errors import ConflictError, InputError
from curvelens.serving.galleries.options import Caption, GallerySettings, ImageCaptions, ImageSearch, ItemPaging
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from tests.bundles import tiny_bundle
from tests.people import as_items, crop


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    with Service(Settings(home=folder)) as service:
        service.galleries.create("g", service.use(tiny_bundle(folder / "tiny", "rbf")))
        captions = ImageCaptions(label="Zoë 李", metadata={"camera": 2, "tags": ["a"]})
        first, second, *_ = service.items.add("g", [crop(who) for who in range(5)], captions)
        service.items.delete("g", [first.id])
        service.items.update("g", second.id, Caption(label="corrected"))
        service.items.add_vectors("g", as_items([[row / 2000] * 12 for row in range(1200)]))
        service.galleries.configure("g", GallerySettings(false_match_rate=0.01))
        yield service


@pytest.fixture(scope="module")
def archive(source):
    source.galleries.export_archive("g", file := io.BytesIO())
    return file.getvalue()


def whole(service, name):
    items = [
        item for offset in (0, 1000) for item in service.items.page(name, ItemPaging(limit=1000, offset=offset)).items
    ]
    described = service.galleries.get(name).model_dump(exclude={"id", "name", "revision"})
    hits = service.search.by_images(name, [crop(1)], ImageSearch())
    return described, items, [service.items.original(name, item.id) for item in items[:4]], hits


def rewritten(archive, change):
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        entries = {name: old.read(name) for name in old.namelist()}
        for name, content in change(entries).items():
            if content is not None:
                new.writestr(name, content)
    return file


def test_a_gallery_comes_back_whole_where_its_model_is_unknown(source, archive, either_store, service):
    assert service.galleries.import_archive(None, io.BytesIO(archive)).name == "g"
    assert whole(service, "g") == whole(source, "g")
    (again,) = service.items.add("g", [crop(1)], ImageCaptions(label="Zoë 李", metadata={"camera": 2, "tags": ["a"]}))
    assert (again.added, again.label) == (False, "corrected")
    with pytest.raises(ConflictError, match="already"):
        service.galleries.import_archive(None, io.BytesIO(archive))


def header(entries, **changes):
    return {"gallery.json": json.dumps(json.loads(entries["gallery.json"]) | changes)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda entries: entries | {"../outside": b"x"}, "outside"),
        (lambda entries: entries | {"model/../../outside": b"x"}, "outside"),
        (lambda entries: entries | {"/outside": b"x"}, "outside"),
        (lambda entries: entries | {"parts/1.vectors": None}, "damaged"),
        (lambda entries: entries | {"parts/1.vectors": entries["parts/1.vectors"][4:]}, "do not agree"),
        (lambda entries: entries | {"parts/1.json": entries["parts/1.json"].replace(b":1003,", b":7,")}, "order"),
        (lambda entries: entries | {"model/encoder.onnx": b"x"}, "model is damaged"),
        (lambda entries: entries | header(entries, parts=1), "1,000 of its 1,204"),
        (lambda entries: entries | header(entries, format_version=2, more=1), "newer"),
    ],
)
def test_a_bad_archive_is_refused_whole(archive, service, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        service.galleries.import_archive(None, rewritten(archive, change))
    assert not service.galleries.all().galleries
    assert not list(tmp_path.rglob("outside"))
    assert not any("Zoë".encode() in path.read_bytes() for path in tmp_path.rglob("*.sqlite*"))


@settings(max_examples=30)
@given(st.floats(0, 1, exclude_max=True) | st.floats(0.997, 1, exclude_max=True), st.booleans())
def test_damage_anywhere_is_refused_or_harmless(source, archive, share, cut):
    place = int(share * len(archive))
    damaged = archive[:place] + (b"" if cut else bytes([archive[place] ^ 0x55]) + archive[place + 1 :])
    try:
        source.galleries.import_archive("copy", io.BytesIO(damaged))
    except InputError:
        assert [gallery.name for gallery in source.galleries.all().galleries] == ["g"]
    else:
        assert whole(source, "copy") == whole(source, "g")
        source.galleries.delete("copy")
