"""What earlier releases stored."""

import sqlalchemy
from alembic import command
from alembic.config import Config

from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle
from curvelens.serving.galleries.options import ImageCaptions
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.smears.results import SmearOptions
from tests.people import crop
from tests.pictures import field


def test_a_bundle_of_format_1_keeps_the_hash_that_slides_and_labs_know_it_by():
    malaria = Bundle.open(BUILT_IN / "malaria")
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
            connection.exec_driver_sql(f"INSERT INTO main.{table} SELECT * FROM new.{table}")

    with Service(old) as upgraded:
        assert upgraded.slides.get(slide.id) == slide
        upgraded.galleries.create("g")
        assert upgraded.items.add("g", [crop(1)], ImageCaptions())[0].added
