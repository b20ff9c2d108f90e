import csv
import io
import shutil
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from curvelens.app.client import Client, CurvelensError, ImageSource, SlideDetails, SmearOptions
from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle, write_manifest
from curvelens.models.errors import ConflictError, StoreError
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import Base
from tests.pictures import field
from tests.processes import free_port, running


@pytest.fixture(params=["service", "client", "postgresql"])
def backend(request, monkeypatch):
    """The service and the client promise the same, on either database."""
    if request.param == "postgresql":
        monkeypatch.setenv("CURVELENS_DATABASE", request.getfixturevalue("postgres_url"))
    return request.getfixturevalue("client" if request.param == "client" else "service")


def decide(backend, slide, place, decision):
    return backend.slides.decide(slide.id, slide.results[place.field].id, place.place, decision)


def test_counts_and_verdict_follow_each_decision(backend):
    slide = backend.slides.create([field(1, 10)], SmearOptions())
    first, second, third = slide.cells_to_check()[:3]
    assert decide(backend, slide, first, "healthy").cells_infected == slide.cells_infected - 1
    assert decide(backend, slide, second, "not_a_cell").cells_counted == slide.cells_counted - 1
    confirmed = decide(backend, slide, third, "gametocyte")
    assert (confirmed.gametocytes, confirmed.verdict) == (1, "positive")
    for place in (first, second, third):
        restored = decide(backend, slide, place, None)
    assert restored == slide


def test_fields_are_added_and_removed(backend):
    slide = backend.slides.create([field(1), ImageSource.from_bytes(b"x", "bad.jpg")], SmearOptions())
    grown = backend.slides.add_fields(slide.id, [field(2), field(1)])
    assert [result.name for result in grown.results] == ["field-1.jpg", "bad.jpg", "field-2.jpg", "field-1.jpg"]
    assert not grown.results[3].counted
    shrunk = backend.slides.remove_field(slide.id, grown.results[0].id)
    assert shrunk.results[2].counted
    assert shrunk.cells_counted == grown.cells_counted


def test_a_parasite_confirmed_on_a_repeated_photo_counts(service):
    slide = service.slides.create([field(1), field(1)], SmearOptions())
    confirmed = service.slides.decide(slide.id, slide.results[1].id, 0, "infected")
    assert (confirmed.verdict, confirmed.cells_counted) == ("positive", slide.cells_counted)


def test_details_change_one_at_a_time_and_can_be_searched(backend):
    slide = backend.slides.create([field(1, 5)], SmearOptions(name="100% odd_name", patient="P1"))
    changed = backend.slides.update(slide.id, SlideDetails(red_cell_count=4))
    assert (changed.details.patient, changed.parasites_per_ul.value > 0) == ("P1", True)
    assert [entry.id for entry in backend.slides.find("0% ODD_").slides] == [slide.id]
    assert not backend.slides.find("1%name").total


def test_slides_are_found_as_people_type_their_names(backend):
    patients = ("Émile Quøx", "ИВАНОВ Пётр", "E\u0301lodie O’Quøx")
    ids = [backend.slides.create([field(1)], SmearOptions(name="Ward 9", patient=each)).id for each in patients]
    searches = {"émile": [0], " quox, EMILE ": [0], "петр иванов": [1], "Élodie o'quox 9": [2], "quøx ward": [2, 0]}
    for search, places in searches.items():
        assert [entry.id for entry in backend.slides.find(search).slides] == [ids[place] for place in places]
    second = backend.slides.find("quox", limit=1, offset=1)
    assert (second.total, second.slides[0].id) == (2, ids[0])


def test_what_does_not_exist_is_named(backend):
    slide, other = (backend.slides.create([field(1)], SmearOptions()) for _ in range(2))
    for call in (
        lambda: backend.slides.get("nope"),
        lambda: backend.slides.decide(slide.id, other.results[0].id, 0, "healthy"),
        lambda: backend.slides.decide(slide.id, slide.results[0].id, -1, "healthy"),
        lambda: backend.slide_files.close_up(slide.id, slide.results[0].id, 10**30),
    ):
        with pytest.raises(CurvelensError) as raised:
            call()
        assert raised.value.code == "not_found"


def test_names_stay_text_in_the_report_and_the_table(backend):
    photos = [ImageSource.from_bytes(field(1, 5).read(), "@<i>.jpg"), ImageSource.from_bytes(b"", "broken.jpg")]
    slide = backend.slides.create(photos, SmearOptions(name="<script>{{7*7}}", patient="=1+1"))
    decide(backend, slide, slide.cells_to_check()[0], "healthy")
    report = backend.slide_files.report(slide.id)
    assert "&lt;script&gt;{{7*7}}" in report
    assert not any(text in report for text in ("<script", "<i>", "://"))
    assert all(text in report for text in (slide.model_hash, "broken.jpg", "<td>Healthy</td>"))
    rows = list(csv.DictReader(io.StringIO(backend.slide_files.cell_table(slide.id).decode("utf-8-sig"))))
    assert (rows[0]["patient"], rows[0]["photo"], len(rows)) == ("'=1+1", "'@<i>.jpg", slide.cells_counted + 1)


def test_a_lab_measures_its_own_rate(backend):
    negatives = [backend.slides.create(list(map(field, range(n, n + 7))), SmearOptions()) for n in (10, 17)]
    with pytest.raises(CurvelensError, match="Add more"):
        backend.labs.fit("Ward 3", [negatives[0].id] * 2)
    lab = backend.labs.fit("Ward 3", [slide.id for slide in negatives])
    assert lab.flagged / lab.cells < lab.false_alarm_rate < lab.flagged / lab.cells + 0.003

    percent = pytest.approx(100 * lab.false_alarm_rate, abs=1e-4)
    assert backend.diagnose([field(1)], SmearOptions(lab="Ward 3")).false_alarm_percent == percent
    backend.slides.update(negatives[0].id, SlideDetails(lab="Ward 3"))
    backend.labs.remove("Ward 3")
    assert backend.slides.get(negatives[0].id).false_alarm_percent == percent


def test_only_peoples_decisions_on_real_slides_become_training_data(service):
    slide, example = service.slides.create([field(1, 5)], SmearOptions()), service.slides.create_example()
    for place, decision in zip(slide.cells_to_check(), ("gametocyte", "healthy", "not_a_cell"), strict=False):
        decide(service, slide, place, decision)
    decide(service, example, example.cells_to_check()[0], "infected")
    names = zipfile.ZipFile(io.BytesIO(service.slide_files.corrections())).namelist()
    expected = [f"parasitized/{slide.id}", f"uninfected/{slide.id}"]
    assert sorted(name.split("_")[0] for name in names) == expected


def test_the_example_is_positive_and_says_that_it_is_synthetic(backend):
    example = backend.slides.create_example()
    assert (example.verdict, example.synthetic) == ("positive", True)
    assert "Synthetic" in backend.slide_files.report(example.id)


def test_concurrent_changes_are_all_kept(client):
    slide = client.slides.create([field(1)])
    with ThreadPoolExecutor(8) as pool:
        added = [pool.submit(client.slides.add_fields, slide.id, [field(seed)]) for seed in (2, 3, 4)]
        list(pool.map(lambda cell: client.slides.decide(slide.id, slide.results[0].id, cell, "infected"), range(20)))
    assert all(future.result() for future in added)
    final = client.slides.get(slide.id)
    assert (len(final.results), final.cells_infected) == (4, 20)


def test_a_slide_survives_a_killed_server(tmp_path):
    port = free_port()
    arguments = ("serve", "--port", port, "--home", tmp_path)
    with running(*arguments, port=port) as server, Client(server.url) as client:
        slide = client.slides.create([field(1, 5)])
        corrected = decide(client, slide, slide.cells_to_check()[0], "healthy")
        server.process.kill()
    with running(*arguments, port=port) as server, Client(server.url) as client:
        assert client.slides.get(slide.id) == corrected


def test_a_deleted_slide_leaves_the_disk(service, tmp_path):
    def on_disk(text):
        return any(text in path.read_bytes() for path in (tmp_path / "home" / "store").iterdir())

    slide = service.slides.create([field(1)], SmearOptions(patient="a rare name"))
    assert on_disk(b"a rare name")
    assert on_disk(b"JFIF")
    service.slides.delete(slide.id)
    assert not on_disk(b"a rare name")
    assert not on_disk(b"JFIF")


def test_a_corrected_name_leaves_the_disk(service, tmp_path):
    slide = service.slides.create([field(1)], SmearOptions(patient="a misspelt name"))
    service.slides.update(slide.id, SlideDetails(patient="a name that is far longer than the one before it"))
    assert not any(b"a misspelt name" in path.read_bytes() for path in (tmp_path / "home" / "store").iterdir())


def test_two_models_never_mix_on_one_slide(service, tmp_path):
    folder = shutil.copytree(BUILT_IN / "malaria", tmp_path / "ours")
    service.catalogue.add(folder)
    slide = service.slides.create([field(1)], SmearOptions(model="ours"))
    write_manifest(folder, Bundle.open(folder).manifest.model_copy(update={"familiarity_threshold": 0.123}))
    service.catalogue.add(folder, overwrite=True)
    with pytest.raises(ConflictError):
        service.slides.add_fields(slide.id, [field(2)])
    service.catalogue.remove("ours")
    assert service.slides.get(slide.id) == slide


def test_the_migrations_build_the_tables_that_the_code_expects(tmp_path):
    Database(tmp_path / "store").close()
    with sqlalchemy.create_engine(f"sqlite:///{tmp_path}/store").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_newer_or_damaged_store_is_refused(tmp_path):
    Database(tmp_path / "newer").close()
    with closing(sqlite3.connect(tmp_path / "newer")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(StoreError, match="Upgrade"):
        Database(tmp_path / "newer")
    (tmp_path / "damaged").write_bytes(b"x" * 5000)
    with pytest.raises(StoreError, match="not a database"):
        Database(tmp_path / "damaged")
