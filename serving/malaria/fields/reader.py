"""Reading one photo of a thin smear."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from curvelens.models.errors import ImageError, InputError
from curvelens.models.images.decode import Picture, decode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.model import Model
from curvelens.serving.inference.tasks import Task
from curvelens.serving.malaria.fields.features import CellFeatures
from curvelens.serving.malaria.fields.heatmaps import Circles
from curvelens.serving.malaria.fields.magnification import locate_cells
from curvelens.serving.malaria.fields.quality import inspect
from curvelens.serving.malaria.fields.scoring import Scores, cut_cell, in_field, score_cells
from curvelens.serving.malaria.results import Cell, FieldReading
from curvelens.serving.results import Notice

_FIRST_DECODE_SIDE = 1200
_ENOUGH_DIAMETER = 48
_FEWEST_CELLS = 5
_FAMILIAR_SHARE = 0.5
_UNCALIBRATED = Notice(
    code="uncalibrated_model",
    message="An older curvelens tuned this model without checking it on fields, and it may miss most parasites. "
    "Read the slide with the model malaria, or run `slides export-cells` and tune again.",
)


@dataclass(frozen=True)
class ReadField:
    reading: FieldReading
    image: Image.Image
    """The photo as it was read, which may be smaller than its full size."""
    features: CellFeatures | None = None
    """None from a model of formats 1 and 2."""


class FieldReader:
    """Finds the red cells in a photo and scores each. Get a model's own with `model.part(FieldReader)`."""

    def __init__(self, model: Model) -> None:
        if model.manifest.smear is None:
            raise InputError(f"The model {model.bundle.name} has no cell finder, so it cannot read smears.")
        self.manifest, self.settings = model.manifest, model.manifest.smear
        self.detector = model.session("detector")
        self.encoder = model.session("cell_classifier" if "cell_classifier" in self.manifest.graphs else "encoder")
        self.readings = Task.each(lambda source: self.read(source).reading)

    def read(self, source: ImageSource) -> ReadField:
        """Read one photo, or raise an `ImageError` that says why it cannot be read."""
        picture, circles = self._locate(source.read(), source.page_index)
        usual = float(np.median(circles[:, 2]))
        # A fragment or a clump must not change the magnification at which a parasite is seen.
        circles[:, 2] = circles[:, 2].clip(0.85 * usual, 1.4 * usual)
        size = self.manifest.input_size[0]
        crops = np.stack([np.asarray(cut_cell(picture.image, x, y, d, size)) for x, y, d in circles.tolist()])
        log_odds, familiarity = score_cells(self.encoder, crops)
        red = familiarity >= (self.manifest.familiarity_threshold or 0)
        if red.mean() < _FAMILIAR_SHARE or red.sum() < _FEWEST_CELLS:
            raise _no_smear()

        scale = picture.width / picture.image.width
        cells = self._cells(circles[red] * np.float32(scale), in_field(log_odds[red], self.settings))
        warnings = inspect(crops[red], usual * scale) + [_UNCALIBRATED] * self.manifest.is_uncalibrated
        reading = FieldReading(
            name=source.name,
            page=source.page,
            width=picture.width,
            height=picture.height,
            cells=cells,
            warnings=warnings,
        )
        return ReadField(reading, picture.image)

    def _cells(self, circles: Circles, probabilities: Scores) -> list[Cell]:
        """List the cells from top to bottom."""
        rows = np.column_stack([circles.astype(float).round(1), probabilities.astype(float).round(7)])
        cells = []
        for x, y, diameter, probability in rows[np.lexsort(rows[:, :2].T)].tolist():
            flagged = probability >= self.settings.flag_threshold
            cells.append(Cell(x=x, y=y, diameter=diameter, probability=probability, flagged=flagged, infected=flagged))
        return cells

    def _locate(self, data: bytes, page: int) -> tuple[Picture, Circles]:
        """Decode a photo and find its cells. A large JPEG is decoded reduced, and again only if its cells are small."""
        picture = decode(data, shorter_side=_FIRST_DECODE_SIDE, page=page)
        found = locate_cells(self.detector, picture.image)
        if found is None or len(found) < _FEWEST_CELLS:
            raise _no_smear()
        circles = found.circles
        if (diameter := float(np.median(circles[:, 2]))) >= _ENOUGH_DIAMETER or picture.image.width == picture.width:
            return picture, circles
        finer = decode(data, shorter_side=round(min(picture.image.size) * _ENOUGH_DIAMETER / diameter), page=page)
        factor = finer.image.width / picture.image.width
        return finer, circles * np.float32(factor)


def _no_smear() -> ImageError:
    message = "No field of intact red cells is in this picture. Photograph the thin film, where cells lie side by side."
    return ImageError(message, code="not_a_smear")
