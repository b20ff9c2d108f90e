"""Training the cell detector."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from curvelens.models.nets.cell_detector import CellDetector
from curvelens.serving.inference.detections import Detections
from curvelens.serving.malaria.fields.heatmaps import CELL_DIAMETER, RED_CELL, pad_field, read_maps, unpad_maps
from curvelens.serving.malaria.fields.stain import DIAMETER
from curvelens.serving.malaria.synthetic.sampling import log_uniform
from curvelens.training.engine.device import in_float32
from curvelens.training.tasks.malaria.data.fields import Field
from curvelens.training.tasks.malaria.data.marks import HEALTHY, NO_MARKS, label_finds, match
from curvelens.training.tasks.malaria.data.outsiders import printed_page
from curvelens.training.tasks.malaria.data.sources import Sources
from curvelens.training.tasks.malaria.data.tiles import SIDE, SOURCE_DIAMETER, Pool, TileSampler, shrunk

_TILES_PER_FIELD = 16
_TINY_FIELDS, _PAGES = 200, 400


class DetectorTraining:
    """`labs` is called at the first step, since an earlier phase may have to complete their marks."""

    def __init__(self, train: Sources, val: Sources, labs: Callable[[], list[list[Field]]]) -> None:
        self.model = CellDetector()
        self.val_fields = [field for lab in val.labs for field in lab]
        if not any(field.fully_marked for field in self.val_fields):  # Precision needs every cell marked.
            self.val_fields += val.mosaics
        self._train, self._labs = train, labs

    @property
    def epoch_size(self) -> int:
        return _TILES_PER_FIELD * self._train.field_count

    def batch(self, indices: NDArray[np.int64], rng: np.random.Generator) -> Sequence[NDArray[Any]]:
        """Tiles are cut on the device, from torch's generator, which the loop seeds for each step."""
        return [indices]

    def loss(self, batch: Sequence[Tensor], progress: float) -> Tensor:
        with in_float32(batch[0].device), torch.no_grad():
            pixels, wanted, weights = self._sampler.sample(len(batch[0]))
        maps = self.model.raw_maps(pixels).float()
        centres = binary_cross_entropy_with_logits(maps[:, 0:5:4], wanted[:, 0:5:4], weights)
        errors = (maps[:, 1:4] - wanted[:, 1:4]).abs()
        place_and_size = (errors[:, :2].sum(dim=1) * wanted[:, 4] + 3 * errors[:, 2] * wanted[:, 0]) * weights[:, 1]
        thick = binary_cross_entropy_with_logits(maps[:, 5], wanted[:, 5])
        return 2 * centres + 0.15 * place_and_size.mean() + 0.1 * thick

    def validate(self) -> dict[str, float]:
        matched = marked = right = claimed = infected = missed = 0
        for field in self.val_fields:
            found, cells = self.detect(field), field.marks.circles[field.marks.labels == HEALTHY]
            red = found[found.class_id == RED_CELL].circles
            matched, marked = matched + len(match(red, cells)[0]), marked + len(cells)
            infected += int(field.marks.infected.sum())
            missed += len(label_finds(found.circles, field.marks).missed)
            if field.fully_marked:
                right, claimed = right + len(match(red, field.marks.circles[field.marks.red])[0]), claimed + len(red)
        metrics = {
            "recall": matched / max(marked, 1),
            "precision": right / max(claimed, 1),
            "infected cells found": 1 - missed / max(infected, 1),
        }
        return {**metrics, "score": float(np.mean(list(metrics.values())))}

    @torch.no_grad()
    def detect(self, field: Field) -> Detections:
        """Detect a field's cells at the right magnification, in the field's own pixels."""
        view, device = field.scaled(CELL_DIAMETER / DIAMETER).pixels, next(self.model.parameters()).device
        maps = self.model.eval()(torch.tensor(pad_field(view)[None], device=device))[0].cpu().numpy()
        return read_maps(unpad_maps(maps, view)).mapped(DIAMETER / CELL_DIAMETER)

    @cached_property
    def _sampler(self) -> TileSampler:
        labs = [shrunk(lab) for lab in self._labs() if any(np.any(each.marks.labels == HEALTHY) for each in lab)]
        pools = [Pool(lab, 1.0 if any(each.marks.infected.any() for each in lab) else 0.45) for lab in labs]
        total, pages = sum(pool.share for pool in pools) + 1, min(_PAGES, self._train.field_count)
        rng = np.random.default_rng(0)
        pools += [
            Pool(mosaics := shrunk(self._train.mosaics), 1.0),
            Pool(self._train.not_blood, 0.11 * total),
            Pool([Field(printed_page(2 * SIDE, rng), NO_MARKS) for _ in range(pages)], 0.05 * total),
            Pool(_far_too_small([field for lab in (*labs, mosaics) for field in lab]), 0.05 * total),
            Pool(self._train.thick_films, 0.08 * total, thick=True),
        ]
        return TileSampler([pool for pool in pools if pool.fields], next(self.model.parameters()).device)


def _far_too_small(fields: Sequence[Field]) -> list[Field]:
    """Serving learns a photo's magnification from where the detector sees cells, so in these it must see none."""
    rng, tiny = np.random.default_rng(0), []
    for place in rng.integers(len(fields), size=_TINY_FIELDS).tolist():
        pixels = fields[place].scaled(log_uniform(rng, 2, 5.5) / SOURCE_DIAMETER).pixels
        repeated = np.pad(pixels, ((0, 2 * SIDE), (0, 2 * SIDE), (0, 0)), "symmetric")[: 2 * SIDE, : 2 * SIDE]
        tiny.append(Field(np.ascontiguousarray(repeated), NO_MARKS))
    return tiny
