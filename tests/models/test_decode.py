import re
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor

from curvelens.models.errors import ImageError
from curvelens.models.images import changes
from curvelens.models.images.decode import count_pages, decode
from curvelens.models.images.limits import MAX_IMAGE_BYTES
from curvelens.models.images.sources import ImageSource, find_images
from tests.pictures import cell_image, drawing, saved, tiff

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


@given(st.sampled_from([10, 12, 14]), st.lists(st.integers(0, 96 * 80 - 1), min_size=1, max_size=3), st.booleans())
def test_hot_pixels_do_not_set_the_white_level(bits, places, as_png):
    samples = np.round(np.asarray(PICTURE) / 255 * (2**bits - 1)).astype(np.uint16)
    samples.reshape(-1, 3)[places] = 65_535
    assert gap(cv2.imencode(".png", samples[..., ::-1])[1].tobytes() if as_png else tiff(samples)) < 0.1


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("f2", 0, 1),
        ("f8", 0, 255),
        ("f4", 0, 4_095),
        ("i2", 0, 4_095),
        ("i2", 0, 32_767),
        ("i2", -32_768, 32_767),
        ("i2", -32_768, -28_673),
        ("i1", -128, 127),
        ("i4", 0, 65_535),
        ("u4", 0, 2**32 - 1),
    ],
)
def test_floats_and_signed_samples_are_rescaled(dtype, black, white):
    picture = PICTURE.copy()
    picture.paste("black", (0, 0, 9, 9))
    samples = (black + np.asarray(picture) / 255 * (white - black)).astype(dtype)
    assert gap(tiff(samples, photometric="rgb"), picture) < 0.1


def test_floats_may_overshoot_and_hold_nan():
    samples = np.asarray(PICTURE, np.float32) / np.max(PICTURE) * 1.3
    samples[0, :3] = [[np.nan], [np.inf], [1e9]]
    assert gap(tiff(samples, photometric="rgb"), np.asarray(PICTURE) / np.max(PICTURE) * 255) < 2


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF", "TIFF"])
@pytest.mark.parametrize(("ink", "ground"), [("black", 255), ("white", 0), ("red", 0)])
def test_a_drawing_stays_visible(kind, ink, ground):
    content = saved(drawing("ellipse", ink), kind, **({"lossless": True} if kind == "WEBP" else {}))
    image = decode(content).image
    assert (image.getpixel((0, 0)), image.getpixel((15, 48))) == ((ground,) * 3, ImageColor.getrgb(ink))
    assert changes.may_have_changed(content) == (ground != 0 or kind == "TIFF")


def test_a_drawing_in_black_and_white_lies_on_grey():
    both = drawing("ellipse")
    both.paste(drawing("ellipse", "white").crop((0, 0, 48, 96)))
    assert decode(saved(both)).image.getpixel((0, 0)) == (128, 128, 128)


def test_transparency_hides_its_colour():
    assert decode(saved(Image.new("RGBA", (4, 4), (255, 0, 0, 0)))).image.getpixel((0, 0)) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
def test_a_cut_off_file_is_refused(kind):
    content = saved(PICTURE, kind)
    assert refusal(content[: len(content) * 2 // 3]) == "damaged_image"


JPEGS = [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"progressive": True, "restart_marker_rows": 1}]


@pytest.mark.parametrize("options", JPEGS, ids=str)
@pytest.mark.parametrize("lost", [1, 2])
def test_a_jpeg_that_lacks_its_end_marker_is_read_like_the_clean_one(options, lost):
    content = saved(PICTURE, "JPEG", **options)
    for side in (None, 20):
        assert decode(content[:-lost], shorter_side=side) == decode(content, shorter_side=side)


@pytest.mark.parametrize("options", JPEGS, ids=str)
def test_a_jpeg_that_lacks_pixels_is_refused_wherever_it_ends(options):
    content = saved(PICTURE, "JPEG", quality=90, **options)
    markers = [found.start() for found in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", content)]
    ends = {*range(20, len(content) - 20, 37), *markers, *(marker + 2 for marker in markers)}
    assert {refusal(content[:end]) for end in ends} == {"damaged_image"}


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_a_png_that_lacks_its_end_chunk_is_read_like_the_clean_one(depth):
    samples = np.asarray(PICTURE, depth)[..., ::-1] * depth(np.iinfo(depth).max // 255)
    content = cv2.imencode(".png", samples)[1].tobytes()
    assert {gap(content[:-lost]) for lost in range(1, 13)} == {0}
    assert refusal(content[:-200]) == "damaged_image"


@pytest.mark.parametrize(
    ("kind", "options"), [("PNG", {}), ("GIF", {}), ("WEBP", {}), ("AVIF", {}), ("HEIF", {"primary_index": 1})]
)
def test_frames_are_pages(kind, options):
    frames = [Image.new("RGB", (32, 32), colour) for colour in ("red", "lime", "blue")]
    content = saved(frames[0], kind, save_all=True, append_images=frames[1:], **options)
    assert count_pages(content) == decode(content).pages == 3
    shown = [int(np.argmax(decode(content, page=page).image.getpixel((9, 9)))) for page in range(3)]
    assert shown == ([1, 0, 2] if options else [0, 1, 2])
    with pytest.raises(ImageError, match="no page 4"):
        decode(content, page=3)


def test_the_frames_of_a_deep_png_are_pages():
    frames = np.stack([np.asarray(PICTURE), np.asarray(PICTURE)[::-1]])
    content = imagecodecs.apng_encode(frames * np.uint16(257))
    assert np.array_equal([decode(content, page=page).image for page in range(2)], frames)


def test_the_extras_in_a_phone_photo_are_no_pages():
    content = saved(PICTURE, "MPO", save_all=True, append_images=[PICTURE.reduce(2)])
    assert count_pages(content) == decode(content).pages == 1


@given(st.sampled_from([b"", b"\x89PNG\r\n\x1a\n", b"II*\0", b"GIF89a", b"RIFF"]), st.binary(max_size=60))
def test_anything_unreadable_counts_as_one_page(start, rest):
    assert count_pages(start + rest) == 1


def test_only_plain_files_are_passed_by_their_heads():
    plain = [saved(PICTURE, "JPEG"), saved(PICTURE), saved(PICTURE.convert("P"))]
    late = saved(PICTURE, transparency=(0, 0, 0), icc_profile=np.random.default_rng(0).bytes(2_000))
    others = [late, saved(drawing("ellipse")), saved(PICTURE.convert("L").convert("I;16")), saved(PICTURE, "TIFF")]
    assert [changes.is_unchanged(each[: changes.HEAD_BYTES]) for each in plain + others] == [True] * 3 + [False] * 4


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


def test_every_copy_of_a_real_field_has_its_pixels(data):
    copies = [path for path in (data / "misread").glob("field-*") if "grey" not in path.name]
    assert len(copies) >= 6
    assert max(gap(path.read_bytes(), Image.open(data / "misread" / "field.png")) for path in copies) < 1
