import shutil
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from curvelens.models.errors import ConflictError, InputError, NotFoundError
from curvelens.serving.galleries.matching.calibration import sample_statistics
from curvelens.serving.galleries.options import (
    Caption,
    GallerySettings,
    ImageCaptions,
    ImageSearch,
    ItemPaging,
    LabelPaging,
    Merger,
    Query,
    VectorItem,
)
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from tests.bundles import tiny_bundle
from tests.people import as_items, clustered, crop
from tests.processes import wait_until

pytestmark = pytest.mark.usefixtures("either_store")


@pytest.fixture(autouse=True)
def gallery(service):
    return service.galleries.create("g")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_bundle(tmp_path_factory.mktemp("bundles") / "tiny", "laplace")


def add(service, image, label=None, gallery="g", **metadata):
    return service.items.add(gallery, [image], ImageCaptions(label=label, metadata=metadata))[0]


def labels(service):
    return {each.label: each.size for each in service.labels.page("g", LabelPaging()).labels}


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_the_same_image_label_and_metadata_is_one_item(service):
    first, again = service.items.add("g", [crop(1), crop(1)], ImageCaptions(label="Ada", metadata={"a": 1, "b": 2}))
    assert (first.added, again.added, again.id) == (True, False, first.id)
    assert add(service, crop(1), " ADA ", b=2, a=1).id == first.id
    assert add(service, crop(1), "Bo", a=1, b=2).also_labelled == ["Ada"]
    assert add(service, crop(1), "ada", a=2).added
    assert labels(service) == {"Ada": 2, "Bo": 1}


def test_loading_again_undoes_no_correction(service):
    item = add(service, crop(1), "wrong")
    service.items.update("g", item.id, Caption(label="right"))
    assert [add(service, crop(1), label).id for label in ("wrong", "right")] == [item.id, item.id]
    assert labels(service) == {"right": 1}


def test_an_update_changes_only_what_it_names(service):
    item = add(service, crop(1), "ada", camera=1)
    assert service.items.update("g", item.id, Caption(label="Ada")).model_dump(include={"label", "metadata"}) == {
        "label": "Ada",
        "metadata": {"camera": 1},
    }
    assert service.items.update("g", item.id, Caption(metadata={"time": 2})).label == "Ada"
    assert service.items.update("g", item.id, Caption(label=None)).label is None


def test_labels_merge_and_are_found_by_text_that_stays_text(service):
    for who, label in enumerate(["a", "b", "b", "100%", "../c"]):
        add(service, crop(who), label)
    assert service.labels.merge("g", Merger(labels=["A", "../c"], into="B")) == 4
    assert labels(service) == {"100%": 1, "B": 4}
    assert [each.label for each in service.labels.page("g", LabelPaging(search="%")).labels] == ["100%"]
    with pytest.raises(NotFoundError, match="no label 'a'"):
        service.labels.merge("g", Merger(labels=["B", "a"], into="c"))


def test_paging_by_id_skips_nothing_while_items_go(service):
    ids, seen, after = [each.id for each in service.items.add_vectors("g", as_items(clustered(25, 1)))], [], None
    while not seen or after:
        page = service.items.page("g", ItemPaging(limit=10, after=after))
        seen, after = seen + [item.id for item in page.items], page.next
        service.items.delete("g", [item.id for item in page.items])
    assert seen == ids


def test_an_id_fits_no_other_gallery_and_one_wrong_id_deletes_nothing(service):
    service.galleries.create("other")
    ours, theirs = add(service, crop(1)), add(service, crop(1), gallery="other")
    with pytest.raises(NotFoundError, match=theirs.id):
        service.items.delete("g", [ours.id, theirs.id])
    assert [each.size for each in service.galleries.all().galleries] == [1, 1]


@pytest.mark.parametrize("how", ["item", "label", "gallery"])
@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_what_is_deleted_leaves_the_disk(service, tmp_path, how):
    item = add(service, crop(1), "Secret Name", place="secret place")
    service.search.by_images("g", [crop(1)], ImageSearch())
    vector = np.float32(service.items.get("g", item.id).vector).tobytes()
    traces = (b"Secret Name", b"secret name", b"secret place", crop(1).read()[700:760], vector[64:128])
    assert all(trace in on_disk(tmp_path) for trace in traces)
    {
        "item": lambda: service.items.delete("g", [item.id]),
        "label": lambda: service.labels.delete("g", "secret name"),
        "gallery": lambda: service.galleries.delete("g"),
    }[how]()
    assert not any(trace in on_disk(tmp_path) for trace in traces)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.lists(st.tuples(st.sampled_from("aaadrms"), st.integers(0, 39), st.integers(0, 3)), min_size=10, max_size=40))
def test_a_second_process_sees_every_write_at_its_next_search(service, tmp_path, steps):
    service.galleries.delete("g")
    service.galleries.create("g")
    vectors, kept = clustered(40, 1), {}
    with Service(Settings(home=tmp_path / "home")) as other:
        for step, row, group in [*steps, ("s", 0, 0)]:
            label, ids = f"p{group}", list(kept)
            if step == "a":
                (item,) = service.items.add_vectors("g", [VectorItem(vector=vectors[row], label=label)])
                kept[item.id] = (row, item.label)
            elif step == "d" and ids:
                service.items.delete("g", [gone := ids[row % len(ids)]])
                del kept[gone]
            elif step == "r" and ids:
                service.items.update("g", changed := ids[row % len(ids)], Caption(label=label))
                kept[changed] = (kept[changed][0], label)
            elif step == "m" and any(own == label for _, own in kept.values()):
                service.labels.merge("g", Merger(labels=[label], into="p0"))
                kept = {item: (place, "p0" if own == label else own) for item, (place, own) in kept.items()}
            elif step == "s":
                query = Query(vectors=[vectors[row]], k=50, filter={"label": {"$ne": label}})
                hits = other.search.by_query("g", query).results[0].hits
                expected = sorted(kept, key=lambda item: np.linalg.norm(vectors[kept[item][0]] - vectors[row]))
                assert [hit.id for hit in hits] == [item for item in expected if kept[item][1] != label]


def test_a_gallery_outlives_its_model(service, tmp_path, tiny):
    service.catalogue.add(tiny.folder)
    service.galleries.create("own", "tiny")
    add(service, crop(1), "Ada", gallery="own")
    shutil.rmtree(service.catalogue.added / "tiny")
    with Service(Settings(home=tmp_path / "home")) as later:
        assert later.search.by_images("own", [crop(1)], ImageSearch()).results[0].hits[0].score == pytest.approx(
            1, 1e-4
        )
        with pytest.raises(ConflictError, match="reembed"):
            later.galleries.create("own", "reid")


def test_reembedding_resumes_keeps_ids_and_takes_in_what_came_meanwhile(service, tiny, monkeypatch):
    monkeypatch.setattr("curvelens.serving.galleries.storage.rows._PART_ITEMS", 2)
    ids = [add(service, crop(who), f"p{who}").id for who in range(6)]
    service.galleries.configure("g", GallerySettings(threshold=0.9))
    reports = []

    def interrupt(doing, done, total):
        reports.append(done)
        if len(reports) == 2:
            raise KeyboardInterrupt
        if len(reports) == 3:
            ids.append(add(service, crop(6), "p6").id)
            service.items.delete("g", [ids.pop(0), ids.pop(1)])

    with pytest.raises(KeyboardInterrupt):
        service.galleries.reembed("g", service.use(tiny), interrupt)
    assert service.search.by_images("g", [crop(1)], ImageSearch()).results[0].hits[0].id == ids[1]
    moved = service.galleries.reembed("g", service.use(tiny), interrupt)
    assert (moved.model, moved.dimensions, moved.settings.threshold, reports[:3]) == ("tiny", 12, None, [1, 3, 3])
    results = service.search.by_images("g", [crop(who) for who in (1, 3, 4, 5, 6)], ImageSearch(k=1)).results
    assert [found.hits[0].id for found in results] == ids


def test_reembedding_names_the_vectors_that_it_cannot_convert(service, gallery):
    add(service, crop(1))
    (bare,) = service.items.add_vectors("g", as_items(clustered(1, 1)))
    with pytest.raises(ConflictError, match=bare.id):
        service.galleries.reembed("g", "malaria")
    assert service.galleries.get("g").model_hash == gallery.model_hash


@pytest.mark.parametrize("name", ["", " ", "..", "a/b", "a\nb", "x" * 201])
def test_a_name_that_fits_no_url_is_refused(service, name):
    with pytest.raises(InputError, match="cannot name a gallery"):
        service.galleries.create(name)


def test_a_search_that_refits_its_threshold_and_an_erasure_do_not_wait_for_each_other(service, tmp_path, monkeypatch):
    first, _ = service.items.add_vectors("g", as_items(vectors := clustered(2, 1)))
    erasing = threading.Thread(target=service.items.delete, args=["g", [first.id]])

    def while_erasing(*arguments):
        erasing.start()
        wait_until(lambda: service.galleries.get("g").size == 1)
        return sample_statistics(*arguments)

    monkeypatch.setattr("curvelens.serving.galleries.matching.calibration.sample_statistics", while_erasing)
    service.search.by_query("g", Query(vectors=[vectors[1]]))
    erasing.join()
    assert vectors[0].tobytes()[64:128] not in on_disk(tmp_path)
