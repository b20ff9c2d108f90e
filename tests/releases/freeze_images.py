"""Freeze a gallery of drawn images that decoders read differently, as the installed release embeds them.

python -m tests.releases.freeze_images FOLDER
"""

import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import no_progress
from curvelens.serving.galleries.options import ImageCaptions
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store.backup import write_backup
from tests.people import crop, person_image
from tests.pictures import drawing, saved, tiff


def images():
    small = [np.asarray(person_image(who).reduce(4)) for who in range(4)]
    hot = small[2].astype(np.uint16) * 16
    hot[0, 0] = 65_535
    return {
        "jpeg": crop(1).read(),
        "circle": saved(drawing("ellipse")),
        "red circle": saved(drawing("ellipse", "red")),
        "square": saved(drawing("rectangle")),
        "plain tiff": tiff(small[0]),
        "channels": tiff(np.moveaxis(small[1], 2, 0), imagej=True, metadata={"axes": "CYX"}),
        "hot pixel": cv2.imencode(".png", hot)[1].tobytes(),
        "cut off": tiff(np.moveaxis(small[3], 2, 0), imagej=True, metadata={"axes": "CYX"})[:-900],
    }


def main(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as home:
        with Service(Settings(home=home)) as service:
            service.catalogue.add(Path(__file__).with_name("0.3.0") / "tiny")
            service.galleries.create("g", "tiny")
            for label, content in images().items():
                (item,) = service.items.add("g", [ImageSource.from_bytes(content)], ImageCaptions(label=label))
                assert item.added
            service.galleries.calibration("g")
            with (folder / "gallery.zip").open("wb") as archive:
                service.galleries.export_archive("g", archive)
            write_backup(service.database(), service.catalogue, folder / "backup", no_progress)
        shutil.copyfile(service.settings.store, folder / "curvelens.sqlite")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
