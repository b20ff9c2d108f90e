"""What earlier releases stored."""

import json
import shutil
from pathlib import Path

import pytest
import sqlalchemy
from alembic import command
from alembic.config import Config

from curvelens.models.bundle.folder import Bundle
from curvelens.models.progress import no_progress
from curvelens.serving.galleries.options import ImageCaptions
from curvelens.serving.inference.model import Model
from curvelens.serving.malaria.results import SmearOptions
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store.backup import restore_backup
from tests.bundles import released_malaria
from tests.people import crop
from tests.pictures import field
from tests.releases.freeze import gallery_as_seen, slides_as_seen


def test_a_bundle_of_format_1_keeps_the_hash_that_slides_and_labs_know_it_by(tmp_path):
    malaria = released_malaria(tmp_path / "malaria")
    assert malaria.manifest.format_version == 1
    assert malaria.hash == "a5804f73a7c99301800b61be6da5335771b1d96000bc9f65b105bd191de517af"


def test_a_store_of_revision_1_keeps_its_slides_and_takes_galleries(service, tmp_path):
    slide = service.slides.create([field(1, 5)], SmearOptions(patient="Ada"))
    slide = service.slides.decide(slide.id, slide.results[0].id, 0, "healthy")
    old = Settings(home=tmp_path / "old")
    with sqlalchemy.create_engine(f"sqlite:///{old.folder('store')}/curvelens.sqlite").begin() as connection:
        connection.exec_driver_sql("ATTACH ? AS new", (str(tmp_path / "home" / "store" / "curvelens.sqlite"),))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "curvelens.serving.store:migrations")
        command.upgrade(config, "1")
        for table in ("slides", "fields", "decisions"):
            columns = ", ".join(each["name"] for each in sqlalchemy.inspect(connection).get_columns(table, "main"))
            connection.exec_driver_sql(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")

    with Service(old) as upgraded:
        assert upgraded.slides.get(slide.id) == slide
        upgraded.galleries.create("g")
        assert upgraded.items.add("g", [crop(1)], ImageCaptions())[0].added


@pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("*/seen.json")), ids=lambda path: path.parent.name
)
def test_all_that_a_release_stored_opens_whole(release, either_store, service, tmp_path):
    frozen, seen = release.parent, json.loads(release.read_text())
    restore_backup(service.database(), service.catalogue, frozen / "backup", tmp_path, no_progress)
    with (frozen / "gallery.zip").open("rb") as archive:
        service.galleries.import_archive("imported", archive)
    assert gallery_as_seen(service, "g") == gallery_as_seen(service, "imported") == seen["gallery"]
    assert slides_as_seen(service) == seen["slides"]
    assert Model(Bundle.open(frozen / "tiny")).bundle.hash == seen["gallery"]["gallery"][0]
    if either_store == "sqlite":
        shutil.copyfile(frozen / "curvelens.sqlite", (old := Settings(home=tmp_path / "old")).store)
        with Service(old) as opened:
            assert {"gallery": gallery_as_seen(opened, "g"), "slides": slides_as_seen(opened)} == seen
