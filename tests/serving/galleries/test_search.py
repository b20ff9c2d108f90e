import numpy as np
import pytest
import torch
from PIL import Image

from curvelens.models.errors import InputError, LimitError, NotFoundError
from curvelens.models.geometry.kernels import KERNELS
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.options import ImageCaptions, ImageSearch, Query, VectorItem
from tests.bundles import Tiny, tiny_bundle
from tests.people import as_items, clustered, crop, person_image
from tests.pictures import saved, source

pytestmark = pytest.mark.usefixtures("either_store")


@pytest.fixture
def vectors(service):
    service.galleries.create("g")
    service.items.add_vectors("g", as_items(vectors := clustered(30, 10), 10))
    return vectors


def rows(hits):
    return [hit.metadata["row"] for hit in hits]


@pytest.mark.parametrize("name", [*KERNELS, "sphere"])
@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_faiss_gives_the_kernels_own_order_and_the_score_is_its_value(service, tmp_path, name):
    pixels = np.random.default_rng(0).integers(256, size=(125, 4, 4, 3), dtype=np.uint8)
    images = [ImageSource.from_bytes(saved(Image.fromarray(each)), str(row)) for row, each in enumerate(pixels)]
    service.galleries.create("g", service.use(tiny_bundle(tmp_path / name, name)))
    service.items.add("g", images[:120], ImageCaptions())
    model = Tiny(name).double()
    points = model.points(torch.tensor(pixels))
    expected = model.kernel.values(points[120:], points[:120]).numpy()

    for values, found in zip(expected, service.search.by_images("g", images[120:], ImageSearch()).results, strict=True):
        assert [int(hit.name) for hit in found.hits] == np.argsort(-values)[:10].tolist()
        assert [hit.score for hit in found.hits] == pytest.approx(np.sort(values)[:-11:-1], rel=1e-3)


def test_people_are_found_and_strangers_are_not(service):
    service.galleries.create("g")
    for who in range(20):
        service.items.add("g", [crop(who, shot) for shot in range(3)], ImageCaptions(label=f"person {who}"))
    results = service.search.by_images("g", [crop(who, 9) for who in range(60)], ImageSearch(k=3)).results
    assert [found.hits[0].label for found in results[:20]] == [f"person {who}" for who in range(20)]
    assert np.mean([found.found for found in results[:20]]) >= 0.9
    assert np.mean([found.found for found in results[20:]]) <= 0.1


def test_an_empty_gallery_and_a_large_k_are_ordinary(service):
    service.galleries.create("g")
    (empty,) = service.search.by_images("g", [crop(1)], ImageSearch(disc=True, group=True)).results
    assert (empty.hits, empty.found, empty.disc.spots) == ([], False, [])
    service.items.add("g", [crop(1)], ImageCaptions())
    (found,) = service.search.by_images("g", [crop(1)], ImageSearch(k=10**9, disc=True)).results
    assert [(hit.score, hit.match) for hit in found.hits] == [(pytest.approx(1), True)]


def test_a_bad_image_fails_alone(service, vectors):
    bad = ImageSource.from_bytes(b"text", "bad")
    results = service.search.by_images("g", [crop(1), bad, crop(2)], ImageSearch(k=2)).results
    assert [getattr(each, "hits", None) and len(each.hits) for each in results] == [2, None, 2]
    assert service.search.by_images("g", [bad], ImageSearch(combine=True)).results[0].error.code == "not_an_image"


def test_a_filter_still_fills_k_with_the_best_that_pass(service, vectors):
    query = Query(vectors=[vectors[0]], k=20, filter={"camera": {"$in": [4]}, "label": {"$ne": "P0"}})
    passing = [row for row in np.linalg.norm(vectors - vectors[0], axis=1).argsort() if row % 6 == 4 and row >= 10]
    assert rows(service.search.by_query("g", query).results[0].hits) == passing[:20]


def test_an_item_is_left_out_of_its_own_hits(service, vectors):
    (itself, *others) = service.search.by_query("g", Query(vectors=[vectors[7]], k=6)).results[0].hits
    assert service.search.by_query("g", Query(items=[itself.id], k=5)).results[0].hits == others


def test_several_queries_become_one_by_their_mean_score(service, vectors):
    (found,) = service.search.by_query("g", Query(vectors=list(vectors[:3]), combine=True)).results
    means = service.model("reid").kernel.scores(vectors[:3], vectors).mean(axis=0)
    assert rows(found.hits) == np.argsort(-means)[:10].tolist()
    assert found.hits[0].score == pytest.approx(means.max())


def test_grouped_hits_are_each_labels_best_however_many_crops_one_has(service, vectors):
    crowd = vectors[0] + 0.001 * clustered(300, 1, seed=1)
    service.items.add_vectors("g", [VectorItem(vector=vector, label="p0") for vector in crowd])
    everything = service.search.by_query("g", Query(vectors=[vectors[0]], k=600)).results[0].hits
    best = list({hit.label: None for hit in everything})[:8]
    grouped = service.search.by_query("g", Query(vectors=[vectors[0]], k=8, group=True)).results[0].hits
    assert [hit.label for hit in grouped] == best
    assert [other.label for other in grouped[0].others] == ["p0"] * 4


def test_a_person_is_cropped_out_of_a_sideways_photo(service):
    service.galleries.create("g")
    service.items.add("g", [crop(who) for who in range(5)], ImageCaptions())
    scene, sideways = Image.new("RGB", (640, 256), "grey"), Image.Exif()
    scene.paste(person_image(3), (320, 64))
    sideways[0x0112] = 6
    photo = ImageSource.from_bytes(saved(scene.rotate(90, expand=True), "JPEG", quality=95, exif=sideways))
    best = service.search.by_images("g", [photo], ImageSearch(crop=(0.5, 0.25, 0.6, 0.75))).results[0].hits[0]
    assert (best.name, best.match) == ("3-0.jpg", True)


def test_two_crops_are_compared(service):
    same, other = (service.search.compare([crop(1), second]) for second in (crop(1, 1), source(person_image(2))))
    assert (same.match, other.match) == (True, False)
    with pytest.raises(InputError, match="two images"):
        service.search.compare([crop(1)])


def test_on_the_disc_the_matches_lie_inside_the_match_radius(service, vectors):
    (found,) = service.search.by_query("g", Query(vectors=[vectors[0]], k=300, disc=True)).results
    radii = {spot.id: np.hypot(spot.x, spot.y) for spot in found.disc.spots}
    assert [radii[hit.id] <= found.disc.match_radius for hit in found.hits] == [hit.match for hit in found.hits]
    assert max(*radii.values(), *(np.hypot(spot.x, spot.y) for spot in service.search.disc("g").spots)) < 1


@pytest.mark.parametrize("vector", [[0.1] * 511, [], [np.nan] * 512, [np.inf] * 512, [1e30] * 512])
def test_a_vector_that_does_not_fit_is_refused_and_nothing_is_added(service, vectors, vector):
    with pytest.raises(InputError, match="Vector 2"):
        service.items.add_vectors("g", [VectorItem(vector=-vectors[0]), VectorItem(vector=vector)])
    with pytest.raises(InputError, match="Vector 1"):
        service.search.by_query("g", Query(vectors=[vector]))
    assert service.galleries.get("g").size == 300


def test_too_many_hits_and_a_missing_gallery_are_refused(service, vectors):
    service.items.add_vectors("g", as_items(clustered(300, 1, seed=1)))
    with pytest.raises(LimitError, match="Lower k"):
        service.search.by_query("g", Query(vectors=[vectors[0]] * 1000, k=600))
    with pytest.raises(NotFoundError, match="no gallery 'G'"):
        service.search.by_query("G", Query(vectors=[vectors[0]]))
