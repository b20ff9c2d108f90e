"""Running the cell detector so that a field gives the same cells whichever way up it was photographed."""

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.runtime import Session
from curvelens.models.images.decode import Pixels
from curvelens.serving.inference.detections import Detections
from curvelens.serving.malaria.fields.heatmaps import pad_field, read_maps, rotate_maps_180, unpad_maps


def detect_cells(detector: Session, view: Pixels, *, augmented: bool) -> Detections:
    """Detect the cells in a view. `augmented` averages in a second pass on the view turned by 180°.

    Whether a doubtful cell is found depends on how it lies on the detector's grid. So the view is first mirrored and
    turned until its brighter side is to the right and below, which every mirrored or turned copy agrees on.
    """
    height, width = view.shape[:2]
    slope_x, slope_y = (_slope(view[..., 1].mean(axis=axis)) for axis in (0, 1))
    transposed = abs(slope_y) > abs(slope_x)
    standard = view[:: -1 if slope_y < 0 else 1, :: -1 if slope_x < 0 else 1]
    standard = np.ascontiguousarray(standard.swapaxes(0, 1) if transposed else standard)

    padded = pad_field(standard)
    maps = detector.run(padded[None])["maps"][0]
    if augmented:
        maps = (maps + rotate_maps_180(detector.run(padded[None, ::-1, ::-1].copy())["maps"][0])) / 2
    found = read_maps(unpad_maps(maps, standard))

    centres = found.centres[:, :: -1 if transposed else 1].clip(0, (width, height))
    centres = np.where((slope_x < 0, slope_y < 0), (width, height) - centres, centres)
    return Detections.around(centres, found.diameters, found.confidence, found.class_id)


def _slope(brightness: NDArray[np.float64]) -> float:
    return float(np.mean(brightness * np.linspace(-1, 1, len(brightness))))
