"""What a crop's file name says about it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

_MARKET = re.compile(r"(-1|\d+)_c(\d+)(s\d+_\d+|_f\d+)?(?:s\d+)?(?![a-z\d])", re.IGNORECASE)
_CAMERA = re.compile(r"(?<![a-z0-9])(?:c|cam|camera)[ _-]?(\d{1,6})(?![a-z0-9])", re.IGNORECASE)
_CAMERA_FOLDER = re.compile(r"cam(?:era)?[ _-]?\d+", re.IGNORECASE)
_TIME = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[T _-]| at )?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)")
_JUNK, _DISTRACTOR = -1, 0


class Sighting(NamedTuple):
    """In Market-1501's naming, person 0 is nobody in particular, and −1 is `junk` as well."""

    person: str | None
    camera: int | None
    time: datetime | None
    junk: bool


def read_names(paths: Sequence[PurePath], *, people: bool = True) -> list[Sighting]:
    """From paths within one folder, such as `0002_c1s1_000451_03.jpg` and `alice/cam3_2027-01-04_13-05-22.jpg`.

    A subfolder is a person, unless it is named as a camera, or holds several people under Market's own names.
    """
    if not people:
        return [Sighting(next(iter(path.parts[:-1]), None), None, _time(path), False) for path in paths]
    markets = [_MARKET.match(path.name) for path in paths]
    folders = [next((part for part in path.parts[:-1] if not _CAMERA_FOLDER.fullmatch(part)), None) for path in paths]
    numbers_in = defaultdict(set)
    for folder, market in zip(folders, markets, strict=True):
        if market and market[3]:
            numbers_in[folder].add(market[1])

    def sighting(path: PurePath, folder: str | None, market: re.Match[str] | None) -> Sighting:
        camera = int(market[2]) if market else _camera(path, folder)
        if market and (folder is None or len(numbers_in[folder]) > 1):
            number = int(market[1])
            return Sighting(None if number in (_JUNK, _DISTRACTOR) else market[1], camera, _time(path), number == _JUNK)
        return Sighting(folder, camera, _time(path), False)

    return list(map(sighting, paths, folders, markets, strict=True))


def read_camera(text: str) -> int | str:
    """`3`, `03` and `Cam 3` are one camera. Any other name stays as it is."""
    numbered = _CAMERA.fullmatch(text) or _CAMERA.fullmatch(f"c{text.removesuffix('.0')}")
    return int(numbered[1]) if numbered else text


def _camera(path: PurePath, person: str | None) -> int | None:
    found = (_CAMERA.search(part) for part in reversed(path.parts) if part != person)
    return next((int(camera[1]) for camera in found if camera), None)


def _time(path: PurePath) -> datetime | None:
    if stamp := _TIME.search(path.name):
        with suppress(ValueError):  # A long serial number can look like a time.
            return datetime.strptime("".join(stamp.groups()), "%Y%m%d%H%M%S")
    return None
