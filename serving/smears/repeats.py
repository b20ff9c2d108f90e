"""Noticing a field that was photographed or sent twice, by the pattern that its cells make.

The pattern survives shifting, turning, mirroring, resizing and recompressing, which a hash of the file would not.
"""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from curvelens.serving.results import Notice
from curvelens.serving.smears.results import FieldReading

Points = NDArray[np.float32]

_NEIGHBOURS = 6
_SAME_SHARE = 0.75
_TOLERANCE = 0.2
_CANDIDATES = 3


def mark_repeats(fields: Sequence[FieldReading]) -> None:
    """Of the photos of one field, count the best, or else the first. Warn of the others."""
    if len(fields) < 2:
        return
    fields = sorted(fields, key=_drawbacks)
    points = [_centres(field) for field in fields]
    signatures = [_signatures(centres) for centres in points]
    owners = np.repeat(np.arange(len(fields)), [len(centres) for centres in points])
    everywhere = scipy.spatial.KDTree(np.concatenate(signatures))
    for later, field in enumerate(fields):
        _, alike = everywhere.query(signatures[later][:: max(1, len(field.cells) // 60)], k=4)
        votes = Counter(owner for owner in owners[alike].ravel().tolist() if owner < later)
        # Many copies of one file would crowd the first out of the vote.
        copies = [earlier for earlier in range(later) if np.array_equal(points[earlier], points[later])][:1]
        for earlier in copies or [owner for owner, _ in votes.most_common(_CANDIDATES)]:
            if copies or _coincide(points[later], signatures[later], points[earlier], signatures[earlier]):
                message = f"This field repeats {fields[earlier].name} and is not counted again. Move to a new field."
                field.warnings.append(Notice(code="repeated", message=message))
                field.counted = False
                break


def _drawbacks(field: FieldReading) -> tuple[bool, int]:
    """A parasite that a person confirmed must never drop out. Short of that, a retake beats the blurred photo."""
    return not any(cell.infected and cell.decision for cell in field.cells), len(field.warnings)


def _centres(field: FieldReading) -> Points:
    """In cell diameters."""
    circles = np.array([(cell.x, cell.y, cell.diameter) for cell in field.cells], np.float32)
    return np.asarray(circles[:, :2] / np.median(circles[:, 2]), np.float32)


def _signatures(points: Points) -> Points:
    """Each cell's distances to its nearest neighbours."""
    distances, _ = scipy.spatial.KDTree(points).query(points, k=range(2, _NEIGHBOURS + 2))
    return np.asarray(np.nan_to_num(distances, posinf=0), np.float32)


def _coincide(points: Points, signatures: Points, others: Points, other_signatures: Points) -> bool:
    _, partners = scipy.spatial.KDTree(other_signatures).query(signatures)
    for mirrored in (points, points * np.array([-1, 1], np.float32)):
        move, _ = cv2.estimateAffinePartial2D(
            mirrored, others[partners], ransacReprojThreshold=_TOLERANCE, maxIters=300
        )
        if move is not None and 0.8 < np.hypot(*move[:, 0]) < 1.25:
            gaps, _ = scipy.spatial.KDTree(others).query(mirrored @ move[:, :2].T + move[:, 2])
            if np.mean(gaps < _TOLERANCE) >= _SAME_SHARE:
                return True
    return False
