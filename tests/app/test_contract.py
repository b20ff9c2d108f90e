"""`Client` and `Service` satisfy one contract: the same calls, answers and errors."""

import inspect
import io
import pickle
from typing import get_protocol_members, get_type_hints

import pytest

from curvelens.app import client as api
from curvelens.models import errors
from curvelens.serving.contract import Backend, Inference
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from tests.people import crop
from tests.pictures import cell, field

GROUPS = {
    name: get_type_hints(each.fget)["return"] for name, each in vars(Backend).items() if isinstance(each, property)
}
CELL, TEXT = api.ImageSource.from_bytes(cell()), api.ImageSource.from_bytes(b"text")


@pytest.fixture(scope="module", params=["service", "client"])
def backend(request, tmp_path_factory):
    """Has the gallery `contract`, with one item."""
    with Service(Settings(home=tmp_path_factory.mktemp("contract"))) as service:
        backend = service if request.param == "service" else request.getfixturevalue("client")
        backend.galleries.create("contract", "malaria")
        backend.items.add("contract", [CELL], api.ImageCaptions(label="Ada"))
        yield backend
        backend.galleries.delete("contract")


def test_every_method_is_implemented_with_the_contracts_parameters(backend):
    for part, protocol in [(backend, Inference), *((getattr(backend, name), each) for name, each in GROUPS.items())]:
        for name in get_protocol_members(protocol):
            declared, own = getattr(protocol, name), getattr(type(part), name)
            wanted = list(inspect.signature(declared).parameters)
            assert (own is not declared or name == "wait", bool(declared.__doc__)) == (True, True), name
            assert list(inspect.signature(own).parameters)[: len(wanted)] == wanted


def test_the_client_has_no_method_outside_the_contract_and_inherits_its_docstrings(client):
    for part, protocol in [(client, Inference), *((getattr(client, name), each) for name, each in GROUPS.items())]:
        public = {name for name in dir(type(part)) if not name.startswith("_")}
        assert public == get_protocol_members(protocol)
        assert all(inspect.getdoc(getattr(part, name)) for name in public)


def test_models(backend):
    good, bad = backend.classify("malaria", [CELL, TEXT])
    assert (good.label, bad.error.code) == ("uninfected", "not_an_image")
    assert backend.embed("malaria", [CELL]).metric == backend.describe("malaria").metric
    assert "malaria" in [each.name for each in backend.models().models]
    assert [type(each) for each in backend.previews([CELL, TEXT], 32)] == [api.Preview, api.Failure]
    assert backend.diagnose([field(1, 8)], api.SmearOptions()).verdict == "positive"


def test_slides(backend):
    slides, files, reports = backend.slides, backend.slide_files, []
    slide = slides.create([field(1, 3)], api.SmearOptions(name="contract"), lambda *report: reports.append(report))
    first, added = (each.id for each in slides.add_fields(slide.id, [TEXT]).results)
    assert (len(slides.remove_field(slide.id, added).results), bool(reports)) == (1, True)
    assert slides.decide(slide.id, first, 0, "healthy").results[0].cells[0].decision == "healthy"
    sheet = [api.CellAddress(field=first, cell=cell) for cell in (0, 1)]
    assert [each.decision for each in slides.decide_sheet(slide.id, sheet, "ring").results[0].cells[:2]] == [
        "healthy",
        "ring",
    ]
    assert slides.update(slide.id, api.SlideDetails(patient="Bo")) == slides.get(slide.id)
    assert [each.id for each in slides.find("bo contract").slides] == [slide.id]
    assert {files.overlay(slide.id, first)[:2], files.close_up(slide.id, first, 0)[:2]} == {b"\xff\xd8"}
    assert ("Bo" in files.report(slide.id), b"healthy" in files.cell_table(slide.id)) == (True, True)
    assert files.corrections().startswith(b"PK")
    slides.delete(slide.id)
    assert not slides.find("bo contract").total


def test_galleries(backend):
    backend.galleries.export_archive("contract", archive := io.BytesIO())
    name, items, labels = backend.galleries.import_archive("copy", archive).name, backend.items, backend.labels
    (item,) = items.page(name, api.ItemPaging()).items
    vector = items.get(name, item.id).vector
    (twin,) = items.add_vectors(name, [api.VectorItem(vector=vector, label="Bo")])
    assert items.update(name, twin.id, api.Caption(metadata={"camera": 3})).label == "Bo"
    assert (items.values(name, "camera"), items.attribute_names(name), items.delete(name, [twin.id])) == ([3], [], 1)
    assert (items.original(name, item.id), items.thumbnail(name, item.id)[:2]) == (cell(), b"\xff\xd8")
    assert labels.merge(name, api.Merger(labels=["Ada"], into="Cy")) == labels.page(name, api.LabelPaging()).total == 1
    assert backend.galleries.configure(name, api.GallerySettings(strictness=0)) in backend.galleries.all().galleries
    for found in (
        backend.search.by_images(name, [CELL], api.ImageSearch()),
        backend.search.by_query(name, api.Query(vectors=[vector])),
    ):
        assert found.results[0].hits[0].id == backend.search.disc(name).spots[0].id == item.id
    for answer in (
        backend.classes.classify(name, [CELL], api.ClassifyOptions()),
        backend.classes.classify_vectors(name, api.VectorsToClassify(vectors=[vector])),
    ):
        assert answer.results[0].label == backend.classes.review(name).classes[0].label == "Cy"
    assert backend.galleries.reembed(name, "reid").model == "reid"
    assert backend.search.compare([crop(1), crop(1)], gallery=name).match
    assert (backend.galleries.calibration(name).basis, labels.delete(name, "Cy")) == ("model", 1)
    backend.galleries.delete(name)


def test_jobs(backend):
    def ended(job):
        found = backend.jobs.wait(job.id)
        assert found.state == "done", found.error
        return found

    backend.galleries.export_archive("contract", archive := io.BytesIO())
    name = ended(backend.jobs.import_archive("from a job", archive)).gallery
    load = ended(backend.jobs.add_images(name, [crop(1), TEXT], api.ImageCaptions(label="Bo")))
    assert (load.counts["added"], load.failures[0].position, backend.jobs.cancel(load.id)) == (1, 1, load)
    assert backend.galleries.get(ended(backend.jobs.reembed(name, "reid")).gallery).model == "reid"
    slide = ended(backend.jobs.create_slide([field(1)], api.SmearOptions())).slide
    assert ended(backend.jobs.add_fields(slide, [TEXT])).failures[0].position == 0
    assert len(backend.slides.get(slide).results) == 2
    assert ended(backend.jobs.fetch_model("malaria")).id == backend.jobs.find(limit=1).jobs[0].id
    backend.slides.delete(slide)
    backend.galleries.delete(name)


@pytest.mark.parametrize(
    ("call", "kind", "code"),
    [
        (lambda on: on.describe("none"), errors.NotFoundError, "not_found"),
        (lambda on: on.classify("reid", [CELL]), errors.InputError, "invalid_request"),
        (lambda on: on.diagnose([], api.SmearOptions()), errors.InputError, "no_images"),
        (lambda on: on.slides.get("none"), errors.NotFoundError, "not_found"),
        (lambda on: on.slides.decide_sheet("none", [], "healthy"), errors.InputError, "invalid_request"),
        (lambda on: on.slides.create([], api.SmearOptions()), errors.InputError, "no_images"),
        (lambda on: on.labs.fit("none", []), errors.InputError, "invalid_request"),
        (lambda on: on.labs.remove("none"), errors.NotFoundError, "not_found"),
        (lambda on: on.galleries.create("a/b"), errors.InputError, "invalid_request"),
        (lambda on: on.galleries.create("contract", "reid"), errors.ConflictError, "conflict"),
        (lambda on: on.galleries.import_archive("x", io.BytesIO(b"x")), errors.InputError, "invalid_archive"),
        (
            lambda on: on.items.add_vectors("contract", [api.VectorItem(vector=[1])]),
            errors.InputError,
            "invalid_vector",
        ),
        (lambda on: on.search.compare([CELL, TEXT], model="malaria"), errors.ImageError, "not_an_image"),
        (lambda on: on.search.by_images("contract", [], api.ImageSearch()), errors.InputError, "no_images"),
        (lambda on: on.classes.classify("contract", [], api.ClassifyOptions()), errors.InputError, "no_images"),
        (lambda on: on.items.delete("contract", []), errors.InputError, "invalid_request"),
        (lambda on: on.jobs.cancel("none"), errors.NotFoundError, "not_found"),
        (lambda on: on.jobs.find(limit=0), errors.InputError, "invalid_request"),
        (lambda on: on.jobs.reembed("none", "malaria"), errors.NotFoundError, "not_found"),
        (lambda on: on.jobs.add_fields("none", []), errors.InputError, "no_images"),
        (lambda on: on.jobs.add_fields("none", [TEXT] * 1001), errors.LimitError, "too_large"),
    ],
)
def test_both_raise_the_same_error_and_it_can_be_pickled(backend, call, kind, code):
    with pytest.raises(kind) as raised:
        call(backend)
    error, copy = raised.value, pickle.loads(pickle.dumps(raised.value))
    assert (type(error).__name__, error.code) == (kind.__name__, code)
    assert (type(copy), vars(copy), str(copy)) == (type(error), vars(error), error.message)
