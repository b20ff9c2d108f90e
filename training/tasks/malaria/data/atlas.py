"""Fields in the training device's memory, from which turned and zoomed views are cut in batches."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from curvelens.serving.malaria.fields.stain import BLACK_LEVEL, Stain
from curvelens.training.tasks.malaria.data.fields import Field


class Atlas:
    """Holds the pixels of all fields, whatever their sizes, in one tensor. Views come as optical density."""

    def __init__(self, fields: Sequence[Field], device: torch.device) -> None:
        stains = [Stain.of(field.pixels, field.marks.circles[field.marks.red]) for field in fields]
        sizes = np.array([field.pixels.shape[1::-1] for field in fields])
        self.sizes = torch.tensor(sizes, device=device)
        self.cell_densities = torch.tensor(np.stack([stain.cell for stain in stains]), device=device)[..., None, None]
        self._backgrounds = torch.tensor(np.stack([stain.background for stain in stains]), device=device)
        self._starts = torch.tensor(np.cumsum(sizes.prod(axis=1)) - sizes.prod(axis=1), device=device)
        self._pixels = torch.from_numpy(np.concatenate([field.pixels.reshape(-1, 3) for field in fields])).to(device)

    def views(self, fields: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """Sample each field bilinearly at its N × H × W × 2 `points`.

        Return the density (N × 3 × H × W), and which points lie inside the photo (N × 1 × H × W).
        """
        size, start = self.sizes[fields, None, None], self._starts[fields, None, None]
        corner = (points - 0.5).floor()
        share = points - 0.5 - corner
        near, far = (torch.minimum((corner.long() + step).clamp(min=0), size - 1) for step in (0, 1))

        def row(y: Tensor) -> Tensor:
            left, right = (self._pixels[start + y * size[..., 0] + x].float() for x in (near[..., 0], far[..., 0]))
            return torch.lerp(left, right, share[..., :1])

        levels = torch.lerp(row(near[..., 1]), row(far[..., 1]), share[..., 1:])
        density = ((self._backgrounds[fields, None, None] + BLACK_LEVEL) / (levels + BLACK_LEVEL)).log()
        return density.permute(0, 3, 1, 2), ((points >= 0) & (points <= size)).all(dim=-1)[:, None]


def grid(side: int, device: torch.device) -> Tensor:
    """Give the x and y of each pixel of a square view, measured from its middle."""
    steps = torch.arange(side, device=device) + (1 - side) / 2
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)


def transformed(points: Tensor, matrices: Tensor, centres: Tensor) -> Tensor:
    """Map a view's points (H × W × 2, or N of those) into N fields."""
    columns = matrices[:, None, None]
    return points[..., :1] * columns[..., 0] + points[..., 1:] * columns[..., 1] + centres[:, None, None]
