import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import decode
from curvelens.models.images.limits import MAX_IMAGE_BYTES
from curvelens.models.images.sources import ImageSource, find_images
from tests.pictures import cell_image, saved

UNDO_ORIENTATION = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90"}
UNDO_ORIENTATION |= {7: "TRANSVERSE", 8: "ROTATE_270"}
PICTURE = cell_image(infected=True).crop((0, 0, 96, 80))


def gap(content, expected=PICTURE):
    return np.abs(np.asarray(decode(content).image, int) - np.asarray(expected)).mean()


def refusal(content):
    with pytest.raises(ImageError) as raised:
        decode(content)
    return raised.value.code


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"])
@pytest.mark.parametrize("orientation", UNDO_ORIENTATION)
def test_every_orientation_ends_upright(kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    stored = PICTURE.transpose(Image.Transpose[UNDO_ORIENTATION[orientation]])
    content = saved(stored, kind, exif=exif.tobytes(), **({} if kind == "TIFF" else {"quality": 95}))
    assert gap(content) < 2
    assert (decode(content).width, decode(content).height) == PICTURE.size


def test_a_damaged_exif_block_does_not_cost_the_photo():
    assert gap(saved(PICTURE, "JPEG", quality=95, exif=b"Exif\0\0II*\0\xff\xff\xff\xff")) < 2


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_deep_samples_are_rescaled(suffix, bits, mode):
    samples = np.round(np.asarray(PICTURE.convert(mode)) / 255 * (2**bits - 1)).astype(np.uint16)
    content = cv2.imencode(suffix, samples[..., ::-1] if mode == "RGB" else samples)[1].tobytes()
    assert gap(content, PICTURE.convert(mode).convert("RGB")) == 0


def test_transparency_hides_its_colour():
    assert decode(saved(Image.new("RGBA", (4, 4), (255, 0, 0, 0)))).image.getpixel((0, 0)) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
def test_a_cut_off_file_is_refused(kind):
    content = saved(PICTURE, kind)
    assert refusal(content[: len(content) * 2 // 3]) == "damaged_image"


def test_empty_and_foreign_files_have_their_own_errors():
    assert (refusal(b""), refusal(b"%PDF-1.7")) == ("empty_image", "not_an_image")


@given(st.sampled_from(["JPEG", "PNG", "TIFF", "GIF"]), st.integers(60, 900), st.binary(min_size=1, max_size=8))
def test_damage_gives_an_image_or_an_image_error(kind, place, noise):
    content = saved(PICTURE, kind)
    try:
        outcome = decode(content[:place] + noise + content[place + len(noise) :]).image.mode
    except ImageError as error:
        outcome = error.code
    assert outcome in ("RGB", "damaged_image", "image_too_large")


@pytest.mark.parametrize("side", [16_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    content = saved(PICTURE)
    assert refusal(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]) == "image_too_large"


def test_too_many_bytes_are_refused_unread():
    with pytest.raises(ImageError, match="limit"):
        ImageSource("huge.tif", MAX_IMAGE_BYTES + 1, pytest.fail).read()


def test_a_108_megapixel_photo_is_read():
    picture = decode(saved(Image.new("L", (12_000, 9_000)), "JPEG"), shorter_side=1000)
    assert (picture.width, picture.height, picture.image.size) == (12_000, 9_000, (1500, 1125))


def test_folders_pass_over_what_systems_leave(tmp_path):
    for name in ("a.JPG", "no suffix", "Thumbs.db", ".DS_Store", "._a.JPG", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in find_images([tmp_path])] == ["a.JPG", "no suffix"]


def test_every_valid_sample_file_is_read(data):
    files = [path for path in find_images([data / "formats"]) if not path.name.upper().startswith(("LICEN", "README"))]
    assert len(files) > 20
    assert {decode(path.read_bytes()).image.mode for path in files} == {"RGB"}
