"""Parsing a person, a camera, a time or a data set's split from the name of a file or folder."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

type Camera = int | str
type Split = Literal["train", "val", "test", "query", "gallery"]

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("query", "queries", "probe"), "query"),
    **dict.fromkeys(("gallery", "enrol", "enroll"), "gallery"),
}
_SPLIT = re.compile(r"(?:bounding[ _-]box[ _-])?([a-z]+?)(?:[ _-]?(?:set|data|images))?")
_MARKET = re.compile(r"(-1|\d+)_c(\d+)(s\d+_\d+|_f\d+)?(?:s\d+)?(?![a-z\d])", re.IGNORECASE)
# A letter needs a separator or a capital before it, or `camp` and `cameras` would be cameras.
_CAMERA = re.compile(
    r"(?<![^\W_])(?:(?i:c|cam|camera)[ _-]?(\d{1,6})|(?i:cam|camera)[ _-]([A-Za-z])|[Cc]am(?:era)?([A-Z]))(?![^\W_])"
)
_TIME = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[T _-]| at )?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)")
_JUNK, _DISTRACTOR = -1, 0  # Market-1501 reserves these person numbers.


class MarketName(NamedTuple):
    """A name in Market-1501's style. It is `complete` with a sequence or frame, as in `0002_c1s1_000451_03.jpg`."""

    number: str
    camera: int
    complete: bool

    @property
    def person(self) -> str | None:
        return None if int(self.number) in (_JUNK, _DISTRACTOR) else self.number

    @property
    def junk(self) -> bool:
        return int(self.number) == _JUNK


def market_name(name: str) -> MarketName | None:
    found = _MARKET.match(name)
    return MarketName(found[1], int(found[2]), bool(found[3])) if found else None


def split_named(name: str) -> Split | None:
    """Return the split that `Train`, `test_set` or `bounding_box_test` stands for."""
    found = _SPLIT.fullmatch(name.lower())
    return _SPLITS.get(found[1]) if found else None


def is_camera(name: str) -> bool:
    return bool(_CAMERA.fullmatch(name))


def camera_in(name: str) -> Camera | None:
    """Find `c3`, `cam 3`, `camA` or `camera_b` as a word of a name."""
    if not (found := _CAMERA.search(name)):
        return None
    return int(found[1]) if found[1] else found[2] or found[3]


def read_camera(text: str) -> Camera:
    """Parse a camera from a table. `3`, `03` and `Cam 3` are one camera, as are `A` and `Cam A`. Others are kept."""
    name = f"c{number}" if (number := text.removesuffix(".0")).isdecimal() else text
    camera = camera_in(name) if is_camera(name) else None
    return text if camera is None else camera


def time_in(name: str) -> datetime | None:
    if stamp := _TIME.search(name):
        with suppress(ValueError):  # A long serial number can look like a time.
            return datetime.strptime("".join(stamp.groups()), "%Y%m%d%H%M%S")
    return None
