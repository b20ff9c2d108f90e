import numpy as np
import pytest

from curvelens.serving.galleries.options import GallerySettings, Query, VectorItem
from tests.people import as_items, clustered


def matched(service, vectors):
    return np.mean([found.found for found in service.search.by_query("g", Query(vectors=list(vectors), k=1)).results])


@pytest.fixture(autouse=True)
def gallery(service):
    service.galleries.create("g")


@pytest.mark.parametrize("people", [3, 12, 37, 1000])
@pytest.mark.parametrize("shift", [0, 2])
def test_strangers_stay_unmatched_at_any_size_and_on_a_camera_that_draws_everybody_together(service, people, shift):
    seen = clustered(people, 5, shift=shift, spread=0.4).reshape(people, 5, -1)
    service.items.add_vectors("g", as_items(seen[:, 1:].reshape(4 * people, -1), 4))
    assert matched(service, clustered(1000, 1, seed=1, shift=shift)) <= 0.1
    assert matched(service, seen[:, 0]) >= 0.6
    assert service.galleries.calibration("g").basis == ("model" if people == 3 else "labels")


def test_the_threshold_rises_with_the_gallery_even_where_it_has_no_labels(service):
    thresholds = []
    for seed, (size, label) in enumerate([(200, True), (5000, False)]):
        vectors = clustered(size, 1, seed=seed, shift=2)
        service.items.add_vectors("g", as_items(vectors) if label else [VectorItem(vector=each) for each in vectors])
        assert matched(service, clustered(1000, 1, seed=9, shift=2)) <= 0.1
        thresholds.append(service.galleries.calibration("g").threshold)
    assert thresholds[0] < thresholds[1]


def test_the_rate_is_met_and_can_be_overridden(service):
    service.items.add_vectors("g", as_items(clustered(1000, 2), 2))
    strangers = clustered(1000, 1, seed=1)
    service.galleries.configure("g", GallerySettings(false_match_rate=0.3))
    assert 0.15 < matched(service, strangers) <= 0.3
    service.galleries.configure("g", GallerySettings(threshold=0.0))
    assert (matched(service, strangers), service.galleries.calibration("g").basis) == (1, "override")
    assert service.galleries.configure("g", GallerySettings(threshold=None)).settings.false_match_rate == 0.3


def test_one_crop_under_two_names_does_not_close_the_gallery(service):
    seen = clustered(20, 5, spread=0.4).reshape(20, 5, -1)
    service.items.add_vectors(
        "g", [*as_items(seen[:, 1:].reshape(80, -1), 4), VectorItem(vector=seen[0, 1], label="x")]
    )
    assert matched(service, seen[:, 0]) >= 0.9
