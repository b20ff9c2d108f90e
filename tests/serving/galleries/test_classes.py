import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curvelens.models.geometry.kernels import KERNELS
from curvelens.serving.galleries.classes.estimators import Examples, Hyperparameters, Prototypes, Ridge, choose, fit
from curvelens.serving.galleries.options import NONE_OF_THESE, GallerySettings, Merger, VectorItem, VectorsToClassify
from tests.bundles import tiny_bundle
from tests.people import as_items, clustered

RBF = KERNELS["rbf"](0.1)
SPREAD_OUT = np.eye(512, dtype=np.float32)[:50]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return tiny_bundle(tmp_path_factory.mktemp("bundles") / "wide", "rbf", 512)


@pytest.fixture
def gallery(service, wide):
    service.galleries.create("g", service.use(wide))


def labels(service, vectors, **options):
    answer = service.classes.classify_vectors("g", VectorsToClassify(vectors=list(vectors), **options))
    return [each.label for each in answer.results]


def enrol(service, vectors, label):
    return service.items.add_vectors("g", [VectorItem(vector=vector, label=label) for vector in vectors])


@given(st.integers(0, 999), st.sampled_from(list(KERNELS)), st.lists(st.integers(1, 4), min_size=1, max_size=4))
def test_any_kernel_and_any_class_sizes_give_each_example_its_own_class(seed, name, sizes):
    kernel, classes = KERNELS[name](0.1), np.arange(len(sizes)).repeat(sizes)
    points = kernel.points(0.8 * clustered(4, 4, seed=seed, spread=0.2, dimensions=48).reshape(4, 4, -1))
    examples = Examples(kernel, np.concatenate([points[each, :size] for each, size in enumerate(sizes)]), classes, 30)
    for method in (None, "prototypes", "ridge"):
        assert (
            fit(examples, choose(examples, method)).scores(examples.points).argmax(axis=1).tolist() == classes.tolist()
        )


@pytest.mark.parametrize("kind", [Prototypes, Ridge])
def test_leaving_out_in_closed_form_agrees_with_fitting_again(kind):
    points, classes = clustered(3, 40, spread=1.5), np.arange(120) // 40
    quick = kind(Examples(RBF, points, classes), 0).leave_one_out()
    for row in (0, 50, 119):
        rest = Examples(RBF, np.delete(points, row, 0), np.delete(classes, row))
        np.testing.assert_allclose(quick[row], kind(rest, 0).scores(points[[row]])[0], atol=0.01)


def test_leave_one_out_finds_the_method_and_the_detail_that_the_classes_need():
    rng, classes = np.random.default_rng(0), np.arange(120) % 2
    noise = rng.normal(0, 0.1, (120, 8)).astype(np.float32)
    crossed = np.eye(8, dtype=np.float32)[classes] * rng.choice([-1, 1], (120, 1)).astype(np.float32) + noise
    assert choose(Examples(RBF, crossed, classes)).method == "ridge"
    only_in_detail = np.hstack([10 * noise[::-1], 0.01 * (np.eye(8, dtype=np.float32)[classes] + noise)])
    assert choose(Examples(RBF, only_in_detail, classes, 8)).detail > 0
    assert choose(Examples(KERNELS["indefinite"](), noise, classes), "ridge") == Hyperparameters("prototypes")


def test_one_photo_is_a_class_and_enrolling_shows_at_once(service, gallery):
    seen = clustered(2, 6).reshape(2, 6, -1)
    assert labels(service, seen[0]) == [None] * 6
    enrol(service, seen[0, :1], "a")
    assert labels(service, [*seen[0, 1:], *SPREAD_OUT]) == ["a"] * 5 + [None] * 50
    enrol(service, seen[1, :1], "b")
    assert labels(service, seen[1, 1:]) == ["b"] * 5
    service.labels.merge("g", Merger(labels=["b"], into="c"))
    assert labels(service, seen[1, 1:]) == ["c"] * 5


def test_a_class_of_one_photo_is_not_swamped(service, gallery):
    seen = clustered(4, 150, spread=1.0).reshape(4, 150, -1)
    for row, size in enumerate((1, 2, 60, 100)):
        enrol(service, seen[row, :size], str(row))
    assert min(labels(service, seen[row, 100:], strictness=0).count(str(row)) for row in range(4)) >= 45


def test_strictness_and_counter_examples_turn_look_alikes_away(service, gallery):
    own, other = clustered(2, 30, shift=1, spread=0.4).reshape(2, 30, -1)
    enrol(service, own[:5], "own")
    assert labels(service, [*own[5:], *other[5:]]) == ["own"] * 50
    assert labels(service, SPREAD_OUT, strictness=0) == ["own"] * 50
    service.galleries.configure("g", GallerySettings(strictness=0.9))
    assert labels(service, [*own[5:], *other[5:]]) == ["own"] * 25 + [None] * 25
    service.galleries.configure("g", GallerySettings(strictness=0.5))
    enrol(service, other[:2], NONE_OF_THESE.upper())
    assert labels(service, [*own[5:], *other[5:]]) == ["own"] * 25 + [None] * 25


def test_a_large_gallery_classifies_from_each_photos_neighbours(service, gallery):
    seen = clustered(400, 6).reshape(400, 6, -1)
    service.items.add_vectors("g", as_items(seen[:, 1:].reshape(2000, -1), 5))
    enrol(service, seen[0, :1], NONE_OF_THESE)
    assert labels(service, [*seen[:40, 0], *SPREAD_OUT[:10]]) == [
        None,
        *(f"p{row}" for row in range(1, 40)),
        *[None] * 10,
    ]
    assert service.classes.review("g").reviewed == 500


def test_the_review_names_twins_strays_and_thin_classes(service, gallery):
    a, b, c = clustered(3, 7).reshape(3, 7, -1)
    first, *_ = enrol(service, a[:6], "a")
    enrol(service, b[:6], "b")
    enrol(service, c[:1], "c")
    twin, stray = enrol(service, [1.01 * a[0], b[6]], "a")
    review = service.classes.review("g")
    assert [(each.id, each.twin, each.looks_like) for each in review.doubts] == [
        (twin.id, first.id, None),
        (stray.id, None, "b"),
    ]
    assert [(each.accuracy, each.confused_with, each.needs_more) for each in review.classes] == [
        (7 / 8, {"b": 1}, False),
        (1, {}, False),
        (None, {}, True),
    ]


def test_a_gallery_of_people_names_no_stranger(service):
    service.galleries.create("g")
    seen = clustered(60, 4, shift=2, spread=0.4).reshape(60, 4, -1)
    service.items.add_vectors("g", as_items(seen[:30, 1:].reshape(90, -1), 3))
    answers = labels(service, seen[:, 0])
    assert answers[:30] == [f"p{row}" for row in range(30)]
    assert answers[30:].count(None) >= 27
