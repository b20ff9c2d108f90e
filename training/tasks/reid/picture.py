"""Draws rankings: each row has a query on the left, and its top hits framed as right or wrong."""

from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw

from curvelens.models.images.decode import load_pixels
from curvelens.training.tasks.reid.data import Crop
from curvelens.training.tasks.reid.ranking import Ranking

_HEIGHT, _WIDTH, _GAP, _HITS = 128, 64, 8, 10
_RIGHT, _WRONG = "#0072b2", "#d55e00"


def draw_rankings(rankings: Iterable[Ranking], queries: Sequence[Crop], gallery: Sequence[Crop]) -> Image.Image:
    rows = list(rankings)
    sheet = Image.new("RGB", ((_HITS + 1) * (_WIDTH + _GAP) + 3 * _GAP, len(rows) * (_HEIGHT + _GAP) + _GAP), "white")
    pen = ImageDraw.Draw(sheet)
    for row, ranking in enumerate(rows):
        top = _GAP + row * (_HEIGHT + _GAP)
        sheet.paste(_tile(queries[ranking.query]), (_GAP, top))
        for rank, (hit, correct) in enumerate(zip(ranking.order[:_HITS], ranking.correct, strict=False), 1):
            left = 3 * _GAP + rank * (_WIDTH + _GAP)
            sheet.paste(_tile(gallery[hit]), (left, top))
            frame = left - 3, top - 3, left + _WIDTH + 2, top + _HEIGHT + 2
            pen.rectangle(frame, outline=_RIGHT if correct else _WRONG, width=3)
            if not correct:  # A mark as well as a colour, for colour-blind readers.
                pen.text((left + 3, top), "x", _WRONG, font_size=20, stroke_width=2, stroke_fill="white")
    return sheet


def _tile(crop: Crop) -> Image.Image:
    return Image.fromarray(load_pixels(crop.path.read_bytes(), (_HEIGHT, _WIDTH)))
