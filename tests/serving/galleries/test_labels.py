import io

import pytest

from curvelens.serving.galleries.options import Caption, ImageCaptions, ItemPaging, LabelPaging, Merger, VectorItem
from tests.people import crop

pytestmark = pytest.mark.usefixtures("either_store")


@pytest.fixture(autouse=True)
def _gallery(service):
    service.galleries.create("g", "malaria")


def enrol(service, label, people, gallery="g"):
    return service.items.add(gallery, list(map(crop, people)), ImageCaptions(label=label))


def sizes(service, gallery="g", **paging):
    return {each.label: each.size for each in service.labels.page(gallery, LabelPaging(**paging)).labels}


def test_a_merged_class_is_taught_again_from_its_photos(service):
    first, *others = enrol(service, "A", [1, 2, 3])
    enrol(service, "B", [4]), enrol(service, "C", [5])
    service.items.update("g", first.id, Caption(metadata={"note": 1}))
    service.labels.merge("g", Merger(labels=["A"], into="B"))
    service.labels.merge("g", Merger(labels=["B"], into="C"))
    service.items.update("g", others[1].id, Caption(label="corrected"))
    assert not service.items.page("g", ItemPaging(label="A")).items
    service.galleries.export_archive("g", archive := io.BytesIO())
    service.galleries.import_archive("copy", archive)
    for gallery in ("g", "copy"):
        again = enrol(service, "a", [1, 1], gallery) + enrol(service, "A", [2, 3], gallery)
        assert [(each.label, each.added) for each in again] == [
            ("a", True),
            ("a", False),
            ("a", True),
            ("corrected", False),
        ]
        assert sizes(service, gallery) == {"a": 2, "C": 2, "corrected": 1}
    assert [item.id for item in service.items.page("g", ItemPaging(label="A")).items] == [first.id, others[0].id]


def test_loading_again_undoes_no_rename_and_no_correction_before_a_merge(service):
    (corrected,) = enrol(service, "wrong", [1])
    enrol(service, "0002", [2]), enrol(service, "B", [3])
    service.labels.merge("g", Merger(labels=["0002"], into="Ada"))
    service.items.update("g", corrected.id, Caption(label="A"))
    service.labels.merge("g", Merger(labels=["A"], into="B"))
    for again in enrol(service, "wrong", [1]) + enrol(service, "0002", [2]):
        assert (again.added, [notice.code for notice in again.warnings]) == (False, ["relabelled"])
    assert sizes(service) == {"Ada": 1, "B": 2}


def test_labels_are_found_in_any_case_accent_and_order(service):
    labels = ["Émile Zola", "Иванов Пётр", "Zola, Anna", "7", None]
    vectors = [service.embed("malaria", [crop(who)]).results[0].embedding for who in range(5)]
    service.items.add_vectors("g", [VectorItem(vector=v, label=each) for v, each in zip(vectors, labels, strict=True)])
    assert sizes(service, search=" zola  EMILE ") == {"Émile Zola": 1}
    assert sizes(service, search="петр иванов") == {"Иванов Пётр": 1}
    page = service.labels.page("g", LabelPaging(search="zola", offset=1))
    assert (len(page.labels), page.total, len(sizes(service, search=" "))) == (1, 2, 4)
    for condition, total in [({"$exists": 0}, 1), ({"$exists": 1}, 4), ({"$not": {"$exists": 0}}, 4), (7, 1), ("", 1)]:
        assert service.items.page("g", ItemPaging(filter={"label": condition})).total == total


@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_text_that_was_replaced_leaves_the_disk(service, tmp_path):
    (item,) = service.items.add("g", [crop(1)], ImageCaptions(label="Secret One", metadata={"at": "secret place"}))
    enrol(service, "Secret Two", [2]), enrol(service, "Secret Three", [3])
    service.labels.merge("g", Merger(labels=["Secret Two"], into="Bo"))
    service.labels.merge("g", Merger(labels=["Secret Three"], into="Bo"))
    service.items.update("g", item.id, Caption(label="Ada", metadata={}))
    assert not any(b"secret" in path.read_bytes().lower() for path in tmp_path.rglob("*.sqlite*"))


def test_a_gallery_that_is_made_again_has_another_id(service):
    first = service.galleries.get("g").id
    service.galleries.export_archive("g", archive := io.BytesIO())
    service.galleries.delete("g")
    assert len({first, service.galleries.create("g").id, service.galleries.import_archive("copy", archive).id}) == 3
