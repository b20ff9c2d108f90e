"""Freeze today's formats, from drawn images, as a folder that every later release must open.

python -m tests.releases.freeze
"""

import hashlib
import json
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import no_progress
from curvelens.serving.galleries.options import Caption, GallerySettings, ImageCaptions, ImageSearch, ItemPaging
from curvelens.serving.malaria.results import SmearOptions
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store.backup import write_backup
from tests.bundles import tiny_bundle
from tests.people import as_items, crop
from tests.pictures import field_image, source


def gallery_as_seen(service, name):
    """Only what a user was promised. Later releases may add to each answer."""
    gallery, items = service.galleries.get(name), service.items.page(name, ItemPaging()).items
    images = {each.id: service.items.original(name, each.id) for each in items if each.source == "image"}
    query = ImageSource.from_bytes(next(iter(images.values())))
    hits = service.search.by_images(name, [query], ImageSearch()).results[0].hits
    return {
        "gallery": [gallery.model_hash, gallery.size, gallery.settings.false_match_rate],
        "items": [[each.id, each.label, each.metadata, each.name] for each in items],
        "images": [hashlib.sha256(content).hexdigest() for content in images.values()],
        "hits": [[hit.id, round(hit.score, 2)] for hit in hits],
    }


def slides_as_seen(service):
    slides = [service.slides.get(each.id) for each in service.slides.find().slides]
    assert all(service.slide_files.overlay(each.id, each.results[0].id) for each in slides)
    decided = [[cell.decision for cell in each.results[0].cells[:2]] for each in slides]
    return [[each.id, each.details.patient, each.cells_counted, each.cells_infected] for each in slides] + decided


def main():
    (folder := Path(__file__).with_name(metadata.version("curvelens"))).mkdir()
    with tempfile.TemporaryDirectory() as home:
        with Service(Settings(home=home)) as service:
            service.catalogue.add(tiny_bundle(folder / "tiny", "geodesic").folder)
            service.galleries.create("g", "tiny")
            captions = ImageCaptions(label="Zoë 李", metadata={"camera": 2, "time": "2027-01-04T13:05:22"})
            first, second, _, _ = service.items.add("g", list(map(crop, range(4))), captions)
            service.items.add_vectors("g", as_items([service.items.get("g", first.id).vector]))
            service.items.delete("g", [first.id])
            service.items.update("g", second.id, Caption(label="corrected"))
            service.galleries.configure("g", GallerySettings(false_match_rate=0.01))
            photo = source(field_image(1, 30).crop((300, 200, 800, 600)))
            slide = service.slides.create([photo], SmearOptions(patient="drawn"))
            service.slides.decide(slide.id, slide.results[0].id, 0, "gametocyte")
            seen = {"gallery": gallery_as_seen(service, "g"), "slides": slides_as_seen(service)}
            with (folder / "gallery.zip").open("wb") as archive:
                service.galleries.export_archive("g", archive)
            write_backup(service.database(), service.catalogue, folder / "backup", no_progress)
        shutil.copyfile(service.settings.store, folder / "curvelens.sqlite")
    (folder / "seen.json").write_text(json.dumps(seen, indent=1) + "\n")


if __name__ == "__main__":
    main()
