"""TIFFs as microscope software writes them."""

import io
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import count_pages, decode
from tests.pictures import field_image, saved, tiff

FIELDS = np.stack([np.asarray(field_image(seed, 5).crop((300, 200, 500, 350))) for seed in range(4)])
RGB = FIELDS[0]
PLANES = np.moveaxis(FIELDS, 3, 1)
GREYS = FIELDS[..., 1]
RAMP = np.arange(256, dtype=np.uint8)
GREY = {"photometric": "minisblack"}
PLAIN = GREY | {"metadata": None}
BLUE, GREEN, RED, WHITE = 0x0000FFFF, 0x00FF00FF, 0xFF0000FF - 2**32, -1


def pages(content):
    pictures = [decode(content, page=page) for page in range(count_pages(content))]
    assert {picture.pages for picture in pictures} == {len(pictures)}
    return [np.asarray(picture.image) for picture in pictures]


def assert_holds(content, expected, tolerance=0):
    found = pages(content)
    assert len(found) == len(expected)
    for own, wanted in zip(found, expected, strict=True):
        assert np.abs(own.astype(int) - np.atleast_3d(wanted)).mean() <= tolerance


def one_by_one(*parts, **options):
    """Each part is an array, or an array and options of its own."""
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer, **options) as writer:
        for part in parts:
            array, own = part if isinstance(part, tuple) else (part, {})
            writer.write(array, **own)
    return buffer.getvalue()


def ome(array, axes, **channel):
    return tiff(array, ome=True, metadata={"axes": axes, "Channel": channel}, **GREY)


def imagej(array, axes, **metadata):
    return tiff(array, imagej=True, metadata={"axes": axes, **metadata})


def lut(channel):
    return np.outer(np.eye(3, dtype=np.uint8)[channel], RAMP)


def code_of(content, page=0):
    with pytest.raises(ImageError) as raised:
        decode(content, page=page)
    return raised.value.code


ONE_PICTURE = {
    "planar": lambda: tiff(PLANES[0].astype(np.uint16) * 257, photometric="rgb", planarconfig="separate"),
    "bigtiff": lambda: tiff(RGB, bigtiff=True, byteorder=">", tile=(64, 64), compression="zstd"),
    "float": lambda: tiff(RGB / 255, photometric="rgb"),
    "grey samples": lambda: tiff(RGB, planarconfig="contig", **GREY),
    "a page for each row": lambda: tiff(RGB, **GREY),
    "ome": lambda: ome(PLANES[0], "CYX"),
    "ome names": lambda: ome(PLANES[0, ::-1], "CYX", Name=["Blue", "TL green", "R"], Color=[RED, GREEN, BLUE]),
    "ome colours": lambda: ome(PLANES[0, ::-1], "CYX", Color=[BLUE, GREEN, RED]),
    "ome, all white": lambda: ome(PLANES[0], "CYX", Color=[WHITE] * 3),
    "ome, all red": lambda: ome(PLANES[0], "CYX", Color=[RED] * 3),
    "imagej": lambda: imagej(PLANES[0], "CYX", mode="composite"),
    "imagej luts": lambda: imagej(PLANES[0, [1, 2, 0]], "CYX", LUTs=[lut(1), lut(2), lut(0)]),
    "imagej labels": lambda: imagej(PLANES[0, ::-1], "CYX", Labels=["Blue", "Green", "Red"]),
    "imagej rgb stack": lambda: imagej(PLANES[0, ::-1], "ZYX", Labels=["Blue", "Green", "Red"]),
    "one directory": lambda: tiff(PLANES[0], imagej=True, truncate=True, metadata={"axes": "CYX"}),
    "plain pages": lambda: tiff(PLANES[0], **PLAIN),
    "shaped pages": lambda: tiff(PLANES[0], **GREY),
    "a series for each": lambda: one_by_one(*PLANES[0]),
    "thumbnail first": lambda: one_by_one((RGB[::5, ::5], {"subfiletype": 1}), RGB),
    "pyramid": lambda: one_by_one((RGB, {"subifds": 1}), (RGB[::2, ::2], {"subfiletype": 1}), ome=True),
    "plain pyramid": lambda: one_by_one(*[(RGB[::step, ::step], {"metadata": None}) for step in (1, 2, 4)]),
}


@pytest.mark.parametrize("kind", ONE_PICTURE)
def test_every_way_to_store_one_picture_gives_its_pixels(kind):
    assert_holds(ONE_PICTURE[kind](), [RGB])


SEVERAL = {
    "rgb pages": lambda: (tiff(FIELDS, photometric="rgb", metadata=None), FIELDS),
    "channels by time": lambda: (imagej(PLANES, "TCYX"), FIELDS),
    "time by channels": lambda: (ome(PLANES.swapaxes(0, 1), "CZYX"), FIELDS),
    "plain channels": lambda: (tiff(PLANES[:2], **PLAIN), FIELDS[:2]),
    "positions": lambda: (
        one_by_one(*[(each, GREY | {"metadata": {"axes": "CYX"}}) for each in PLANES], ome=True),
        FIELDS,
    ),
    "volume": lambda: (tiff(FIELDS, photometric="rgb", volumetric=True, tile=(2, 32, 32)), FIELDS),
    "three grey fields": lambda: (tiff(GREYS[:3], **PLAIN), GREYS[:3]),
    "a grey film": lambda: (tiff(GREYS[[0] * 6], **PLAIN), GREYS[[0] * 6]),
    "a focus stack": lambda: (ome(PLANES[0], "ZYX"), PLANES[0]),
    "two channels": lambda: (ome(GREYS[:2], "CYX"), GREYS[:2]),
    "a fourth channel": lambda: (ome(np.vstack([PLANES[0], GREYS[1:2]]), "CYX"), [RGB, GREYS[1]]),
    "mixed sizes": lambda: (
        one_by_one(*[(each, {"metadata": None}) for each in (RGB, FIELDS[1, :99], FIELDS[2])]),
        [RGB, FIELDS[1, :99], FIELDS[2]],
    ),
}


@pytest.mark.parametrize("kind", SEVERAL)
def test_other_axes_are_pages(kind):
    content, expected = SEVERAL[kind]()
    assert_holds(content, expected)
    assert code_of(content, len(expected)) == code_of(content, -1)


def test_tinted_channels_add_up():
    assert_holds(ome(PLANES[0, :2], "CYX", Color=[0x00FFFFFF, RED]), [RGB[..., [1, 0, 0]]])


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGBA", "CMYK", "YCbCr", "LAB"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_every_colour_model_is_read_on_every_page(mode, compression):
    first, second = (Image.fromarray(each).convert(mode) for each in FIELDS[:2])
    content = saved(first, "TIFF", compression=compression, save_all=True, append_images=[second])
    if mode == "YCbCr" and compression == "raw":  # Pillow cannot read these back.
        content = tiff(np.stack([first, second]), photometric="ycbcr", subsampling=(1, 1))
    assert_holds(content, [np.asarray(each.convert("RGB")) for each in (first, second)], tolerance=1)


def test_codecs_and_inverted_grey():
    assert_holds(tiff(RGB, compression="jpeg", compressionargs={"level": 98}), [RGB], tolerance=2)
    assert_holds(tiff(~GREYS[0], photometric="miniswhite"), GREYS[:1])
    assert_holds(tiff(GREYS[0] // 17, bitspersample=4), [GREYS[0] // 17 * 17])
    bits = Image.fromarray(GREYS[0] > 180)
    assert_holds(saved(bits, "TIFF", compression="group4"), [np.asarray(bits) * 255])


def test_alpha_is_told_from_other_extra_samples():
    half = np.dstack([RGB // 2, np.full(RGB.shape[:2], 128, np.uint8)])
    assert_holds(tiff(half, extrasamples=["assocalpha"]), [RGB // 2], tolerance=1)
    assert_holds(tiff(half, extrasamples=["unassalpha"]), [RGB // 4], tolerance=1)
    assert_holds(tiff(half, extrasamples=["unspecified"]), [RGB // 2])


def test_channels_and_each_page_are_turned_upright():
    turned = {"extratags": [(274, "H", 1, 3, False)]}
    assert_holds(tiff(PLANES[0, :, ::-1, ::-1], **PLAIN, **turned), [RGB])
    assert_holds(one_by_one((RGB, {"metadata": None}), (RGB[::-1, ::-1], {"metadata": None} | turned)), [RGB, RGB])


@pytest.mark.parametrize("kind", ["planar", "bigtiff", "imagej", "one directory"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_cut_off_picture_is_never_filled_in(kind, share):
    content = ONE_PICTURE[kind]()
    assert code_of(content[: int(share * len(content))]) == "damaged_image"


def test_pages_that_were_cut_off_are_not_lost_in_silence():
    content = tiff(FIELDS, photometric="rgb", metadata=None, compression="zlib")
    assert (picture := decode(cut := content[: len(content) // 3])).pages > 1
    assert np.array_equal(picture.image, RGB)
    assert code_of(cut, picture.pages - 1) == "damaged_image"


def test_a_companion_file_is_never_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.ome.tif").write_bytes(tiff(GREYS[1]))
    elsewhere = '<TiffData FirstZ="1" IFD="0"><UUID FileName="other.ome.tif">urn:uuid:1</UUID></TiffData></Pixels>'
    xml = tifffile.TiffFile(io.BytesIO(ome(GREYS[0], "YX"))).ome_metadata
    xml = xml.replace('SizeZ="1"', 'SizeZ="2"').replace("</Pixels>", elsewhere)
    assert_holds(tiff(GREYS[0], description=xml, metadata=None), GREYS[:1])


@pytest.mark.parametrize("claim", [('SizeT="1"', 'SizeT="900000000"'), ('PlaneCount="1"', 'PlaneCount="900000000"')])
def test_metadata_cannot_claim_more_than_the_limits(claim):
    xml = tifffile.TiffFile(io.BytesIO(ome(GREYS[0], "YX"))).ome_metadata
    assert code_of(tiff(GREYS[0], description=xml.replace(*claim), metadata=None)) == "image_too_large"


def test_too_many_pixels_are_refused_from_the_header():
    buffer = io.BytesIO(tiff(RGB, metadata=None, compression="zlib"))
    with tifffile.TiffFile(buffer, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(20_000)
    assert code_of(buffer.getvalue()) == "image_too_large"


@given(st.sampled_from(sorted(ONE_PICTURE)), st.integers(4, 400), st.binary(min_size=1, max_size=4))
def test_damaged_headers_give_a_picture_or_an_image_error(kind, place, noise):
    content = ONE_PICTURE[kind]()
    damaged = content[:place] + noise + content[place + len(noise) :]
    assert count_pages(damaged) >= 1
    try:
        outcome = decode(damaged).image.mode
    except ImageError as error:
        outcome = error.code
    assert outcome in ("RGB", "damaged_image", "image_too_large")


def test_tifffile_is_not_imported_until_it_is_needed():
    program = "import sys, curvelens.models.images.decode; sys.exit('tifffile' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
