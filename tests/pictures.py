"""Drawn images, so that most tests need no real data."""

import io
from functools import cache

import numpy as np
import tifffile
from PIL import Image, ImageDraw

from curvelens.models.images.sources import ImageSource
from curvelens.serving.malaria.fields.close_ups import cut_cell
from curvelens.serving.malaria.synthetic.field import draw_field


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def tiff(array, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def drawing(shape, colour="black"):
    """An outline on a transparent ground, as a drawing program saves it."""
    image = Image.new("RGBA", (96, 96))
    getattr(ImageDraw.Draw(image), shape)((12, 12, 84, 84), outline=colour, width=8)
    return image


@cache
def drawn(seed, infected=0):
    return draw_field(np.random.default_rng(seed), infected=infected)


def field_image(seed, infected=0):
    return Image.fromarray(drawn(seed, infected).pixels)


def source(image, name="photo.jpg"):
    return ImageSource.from_bytes(saved(image, "JPEG", quality=95), name)


def field(seed, infected=0):
    return source(field_image(seed, infected), f"field-{seed}.jpg")


def cell_image(place=0, *, infected=False):
    circles = drawn(0, 40).circles
    return cut_cell(field_image(0, 40), *circles[place if infected else -1 - place].tolist(), 96)


def cell(place=0, *, infected=False):
    return saved(cell_image(place, infected=infected))


def letter():
    page = Image.new("RGB", (900, 1200), "white")
    ImageDraw.Draw(page).text(
        (60, 60), "Nothing on this page is blood, not a drop of it.\n" * 30, "black", font_size=30
    )
    return page


def write_classes(folder, patients=8, each=5):
    """A folder per class, of cells named after their patient."""
    for label in ("Parasitized", "Uninfected"):
        (folder / label).mkdir(parents=True)
        for place in range(patients * each):
            content = cell(place, infected=label == "Parasitized")
            (folder / label / f"C{place // each}_{place}.png").write_bytes(content)
    return folder


def write_slide(folder, seeds, infected=0):
    folder.mkdir(parents=True)
    for seed in seeds:
        (folder / f"field-{seed}.jpg").write_bytes(field(seed, infected).read())
    return folder
