"""Reading one photo of a thin smear."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from curvelens.models.bundle.manifest import SmearSettings
from curvelens.models.errors import ImageError, InputError
from curvelens.models.images.decode import Picture, decode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.detections import Detections
from curvelens.serving.inference.model import Model
from curvelens.serving.inference.tasks import Task
from curvelens.serving.malaria.fields.cascade import CascadeScorer
from curvelens.serving.malaria.fields.close_ups import cut_cells
from curvelens.serving.malaria.fields.encoder_scorer import EncoderScorer
from curvelens.serving.malaria.fields.features import CellFeatures
from curvelens.serving.malaria.fields.heatmaps import RED_CELL
from curvelens.serving.malaria.fields.magnification import is_thick_film, locate_cells
from curvelens.serving.malaria.fields.quality import inspect
from curvelens.serving.malaria.fields.scores import CellScores
from curvelens.serving.malaria.results import Cell, FieldReading
from curvelens.serving.results import Notice

_FIRST_DECODE_SIDE = 1200
_ENOUGH_DIAMETER = 48
_FEWEST_CELLS = 5
_RED_SHARE = 0.5  # Of the detector's red cells, that the scorer must also take for red cells.
_MANY_CELLS, _LEAST_CONFIDENCE = 25, 0.55
"""Many finds that are all doubtful are print or a pattern. Fields of labs left out seldom had a median below 0.58."""
_SURELY_THIN = 60  # Red cells. A field with fewer is also checked for being a thick film.
_QUALITY_SAMPLE, _QUALITY_SIDE = 24, 64
_REMEDY = "Photograph the thin film, where cells lie side by side."
_UNCALIBRATED = Notice(
    code="uncalibrated_model",
    message="An older curvelens tuned this model without checking it on fields, and it may miss most parasites. "
    "Read the slide with the model malaria.",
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
        self.detector, self.scorer = model.session("detector"), _scorer(model, self.settings)
        self.readings = Task.each(lambda source: self.read(source).reading)

    def read(self, source: ImageSource) -> ReadField:
        """Read one photo, or raise an `ImageError` that says why it cannot be read."""
        picture, found = self._locate(source.read(), source.page_index)
        usual = float(np.median(found.diameters[is_red := found.class_id == RED_CELL]))
        # A fragment or a clump must not change the magnification at which a parasite is shown.
        found = Detections.around(
            found.centres, found.diameters.clip(0.85 * usual, 1.4 * usual), found.confidence, found.class_id
        )
        scores = self.scorer.score(picture.image, found)
        if scores.is_red.sum() < max(_FEWEST_CELLS, _RED_SHARE * is_red.sum()):
            raise self._refusal(picture.image)

        scale, red = picture.width / picture.image.width, found[scores.is_red].circles
        sample = cut_cells(picture.image, red[:: max(1, len(red) // _QUALITY_SAMPLE)], _QUALITY_SIDE)
        warnings = inspect(sample, usual * scale) + [_UNCALIBRATED] * self.manifest.is_uncalibrated
        circles = found.mapped(scale).circles.astype(float).round(1)
        order = [index for index in np.lexsort(circles[:, :2].T).tolist() if scores.kept[index]]  # Top to bottom.
        cells = [self._cell(circles[index].tolist(), scores, index) for index in order]
        reading = FieldReading(
            name=source.name,
            page=source.page,
            width=picture.width,
            height=picture.height,
            cells=cells,
            warnings=warnings,
        )
        suspects = {place: scores.embeddings[index] for place, index in enumerate(order) if index in scores.embeddings}
        features = CellFeatures(np.array([*suspects]), np.stack([*suspects.values()])) if suspects else None
        return ReadField(reading, picture.image, features)

    def _cell(self, circle: list[float], scores: CellScores, index: int) -> Cell:
        x, y, diameter = circle
        probability = round(float(scores.probabilities[index]), 9)
        flagged = probability >= self.settings.flag_threshold
        stage = scores.stages[index] if flagged else None
        return Cell(
            x=x, y=y, diameter=diameter, probability=probability, flagged=flagged, infected=flagged, stage=stage
        )

    def _locate(self, data: bytes, page: int) -> tuple[Picture, Detections]:
        """Decode a large JPEG reduced, and again more finely only if its cells turn out small."""
        picture = decode(data, shorter_side=_FIRST_DECODE_SIDE, page=page)
        found = locate_cells(self.detector, picture.image)
        if found is None or len(red := found[found.class_id == RED_CELL]) < _FEWEST_CELLS:
            raise self._refusal(picture.image)
        if len(red) >= _MANY_CELLS and np.median(red.confidence) < _LEAST_CONFIDENCE:
            raise self._refusal(picture.image)
        if len(red) < _SURELY_THIN and is_thick_film(self.detector, picture.image):
            raise _thick_film()
        if (diameter := float(np.median(red.diameters))) >= _ENOUGH_DIAMETER or picture.image.width == picture.width:
            return picture, found
        finer = decode(data, shorter_side=round(min(picture.image.size) * _ENOUGH_DIAMETER / diameter), page=page)
        return finer, found.mapped(finer.image.width / picture.image.width)

    def _refusal(self, image: Image.Image) -> ImageError:
        if is_thick_film(self.detector, image):
            return _thick_film()
        return ImageError(f"No field of intact red cells is in this picture. {_REMEDY}", code="not_a_smear")


def _scorer(model: Model, settings: SmearSettings) -> CascadeScorer | EncoderScorer:
    manifest = model.manifest
    if "field_classifier" in manifest.graphs:
        return CascadeScorer(model.session("field_screen"), model.session("field_classifier"), settings)
    encoder = model.session("field_encoder" if "field_encoder" in manifest.graphs else "encoder")
    return EncoderScorer(encoder, settings, manifest.input_size[0], manifest.familiarity_threshold or 0)


def _thick_film() -> ImageError:
    return ImageError(f"This looks like a thick film, which curvelens cannot read. {_REMEDY}", code="thick_film")
