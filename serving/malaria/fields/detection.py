"""Running the finder so that a field gives the same cells whichever way up it was photographed."""

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.runtime import Session
from curvelens.models.images.decode import Pixels
from curvelens.serving.malaria.fields.heatmaps import Circles, pad_field, read_maps, turn_maps_round, unpad_maps


def find_cells(finder: Session, view: Pixels, *, carefully: bool) -> tuple[Circles, NDArray[np.float32]]:
    """The cells in a view, and how sure each is. `carefully` averages in a second look, upside down.

    A doubtful cell is found or not by how it lies on the finder's grid. So the view is first mirrored and turned until
    its brighter side is to the right and below, which every mirrored or turned copy agrees on.
    """
    height, width = view.shape[:2]
    lean_x, lean_y = (_lean(view[..., 1].mean(axis=axis)) for axis in (0, 1))
    transposed = abs(lean_y) > abs(lean_x)
    standard = view[:: -1 if lean_y < 0 else 1, :: -1 if lean_x < 0 else 1]
    standard = np.ascontiguousarray(standard.swapaxes(0, 1) if transposed else standard)

    padded = pad_field(standard)
    maps = finder.run(padded[None])["maps"][0]
    if carefully:
        maps = (maps + turn_maps_round(finder.run(padded[None, ::-1, ::-1].copy())["maps"][0])) / 2
    circles, scores = read_maps(unpad_maps(maps, standard))

    if transposed:
        circles = circles[:, [1, 0, 2]]
    centres = circles[:, :2].clip(0, (width, height))
    circles[:, :2] = np.where((lean_x < 0, lean_y < 0), (width, height) - centres, centres)
    return circles, scores


def _lean(brightness: NDArray[np.float64]) -> float:
    return float(np.mean(brightness * np.linspace(-1, 1, len(brightness))))
