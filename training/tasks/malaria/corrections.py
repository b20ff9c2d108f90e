"""Fine-tuning a model that reads smears on the cells that a lab has corrected."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from curvelens.models.images.decode import Pixels
from curvelens.models.nets.classifier import Classifier
from curvelens.serving.malaria.fields.close_ups import cut_cell
from curvelens.serving.malaria.fields.heatmaps import CROP_RATIO
from curvelens.serving.malaria.synthetic import stamps
from curvelens.serving.malaria.synthetic.field import draw_field
from curvelens.training.data.augment import augment, recolour
from curvelens.training.engine.device import in_float32
from curvelens.training.tasks.classify.data import LabelledData
from curvelens.training.tasks.classify.settings import ClassifyRecipe
from curvelens.training.tasks.classify.training import ClassifierTraining
from curvelens.training.tasks.malaria.data.cell_sampler import cut_out, press_near
from curvelens.training.tasks.malaria.data.outsiders import drawn_outsider

_LEAST_EPOCH_SIZE = 640
_CORRECTED_SHARE = 0.3
_ANCHOR_WEIGHT = 1.0
"""At 0.3 a new lab gained as much, and two more NIH parasites in a hundred were forgotten."""
_DRAWN_FIELDS = 3


class CorrectionTraining(ClassifierTraining):
    """Corrected cells are few, and mostly those that the parent found hard, so alone they would undo what it knows.

    The rest of each batch are anchors, on which the logits must stay the parent's (learning without forgetting).
    """

    def __init__(self, recipe: ClassifyRecipe, classes: LabelledData, net: Classifier) -> None:
        super().__init__(recipe, classes, net)
        self._size = recipe.model.input_size[0]
        self._parent = copy.deepcopy(net).requires_grad_(False).eval()

    @property
    def epoch_size(self) -> int:
        return max(len(self.classes.train), _LEAST_EPOCH_SIZE)

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """Corrected cells, with the classes equally common as the graph's odds assume, and then the anchors."""
        every = self.classes.train.labels
        chances = 1 / np.bincount(every)[every]
        count = max(1, round(_CORRECTED_SHARE * len(indices)))
        images, labels = super().batch(rng.choice(len(every), count, p=chances / chances.sum()), rng)
        return np.stack([*images, *(self._anchor(rng) for _ in range(max(1, len(indices) - count)))]), labels

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        (images, labels), count = batch, len(batch[1])
        self.net.eval()  # Batch norm keeps the statistics of all that the parent learned from.
        parent = self._parent.to(images.device)
        logits, features = self._logits(images), parent.backbone(images[count:])
        with in_float32(images.device):
            wanted = parent.head(parent.points(parent.vectors(features)))
            corrections = cross_entropy(logits[:count] / self.net.temperature, labels)
            return corrections + _ANCHOR_WEIGHT * mse_loss(logits[count:], wanted)

    def _anchor(self, rng: np.random.Generator) -> Pixels:
        """No cell at all, a corrected cell cut out on black, or a drawn cell, often given a drawn parasite."""
        kind, width = rng.random(), self._size / CROP_RATIO
        if kind < 0.12:
            return drawn_outsider(self._size, rng)
        corrected = self.classes.train.inputs
        cells = corrected if kind < 0.25 else self._drawn_cells
        image = np.array(cells[int(rng.integers(len(cells)))])
        if cells is not corrected and rng.random() < 0.4:
            parasite = stamps.ring(rng) if rng.random() < 0.8 else stamps.grown_parasite(rng)
            press_near(image, parasite, (0, 0.25), width, rng)
        image = recolour(augment(image, self.recipe.augment, rng), 0.2 * rng.random(), rng)
        return cut_out(image, width, rng) if cells is corrected or rng.random() < 0.1 else image

    @cached_property
    def _drawn_cells(self) -> Sequence[Pixels]:
        rng = np.random.default_rng(0)
        fields = (draw_field(rng) for _ in range(_DRAWN_FIELDS))
        return [
            np.asarray(cut_cell(Image.fromarray(field.pixels), x, y, diameter, self._size))
            for field in fields
            for x, y, diameter in field.circles.tolist()
        ]
