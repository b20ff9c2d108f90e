"""The cells of a lab's slides are gathered into arrays, with what is known about each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from curvelens.serving.malaria.fields.features import CellFeatures
from curvelens.serving.malaria.labs.machine import Embeddings, Values, log_odds
from curvelens.serving.malaria.slides.results import Slide

type Mask = NDArray[np.bool]


@dataclass(frozen=True)
class Examples:
    """Each array has an entry for every counted cell, but `embeddings`, which has one for each of `suspects`."""

    slide: NDArray[np.intp]
    field: NDArray[np.intp]
    log_odds: Values
    flagged: Mask
    decided: Mask
    confirmed: Mask
    suspects: NDArray[np.intp]
    embeddings: Embeddings

    @classmethod
    def of(cls, slides: Sequence[Slide], features: Callable[[str], CellFeatures | None]) -> Examples:
        """Gather slides as the model alone scored them. `features` loads those of a field, by its id."""
        cells = [
            (at, slide.address(each), each.cell) for at, slide in enumerate(slides) for each in slide.counted_cells()
        ]
        fields = {field: number for number, field in enumerate(dict.fromkeys(each.field for _, each, _ in cells))}
        embeddings = {
            (field, place): embedding
            for field in fields
            if (found := features(field))
            for place, embedding in zip(found.places.tolist(), found.embeddings, strict=True)
        }
        rows = {
            at: row
            for at, (_, each, _) in enumerate(cells)
            if (row := embeddings.get((each.field, each.cell))) is not None
        }
        return cls(
            slide=np.array([at for at, *_ in cells], np.intp),
            field=np.array([fields[each.field] for _, each, _ in cells], np.intp),
            log_odds=log_odds(np.array([cell.probability for *_, cell in cells])),
            flagged=np.array([cell.flagged for *_, cell in cells], bool),
            decided=np.array([cell.decision is not None for *_, cell in cells], bool),
            confirmed=np.array([cell.confirmed for *_, cell in cells], bool),
            suspects=np.array(list(rows), np.intp),
            embeddings=np.array(list(rows.values()), np.float32),
        )

    @property
    def healthy(self) -> Mask:
        """Mark every cell but the confirmed ones and, on a slide that has any of those, the undecided flags."""
        return ~self.confirmed & (self.decided | ~self.flagged | ~self.on_slides_with(self.confirmed))

    def on_slides_with(self, cells: Mask) -> Mask:
        return np.isin(self.slide, self.slide[cells])
