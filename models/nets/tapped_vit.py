"""A vision transformer that also gives the colour and texture that its earlier blocks see."""

from typing import Any

import torch
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm


class TappedVit(nn.Module):
    """Gives the class token of the last block, and then the mean and the spread of the patches after each tap.

    Its weights keep their published names and shapes, so that a bundle can take them from the publisher's own file.
    """

    vit: Any  # timm declares most of its parts optional.
    rows: Tensor
    columns: Tensor

    def __init__(self, vit: VisionTransformer, input_size: tuple[int, int], taps: tuple[int, ...]) -> None:
        super().__init__()
        self.vit, self.taps = vit, taps
        self.pretrained_cfg: dict[str, Any] = self.vit.pretrained_cfg
        patches = self.vit.patch_embed
        for axis, name in enumerate(("rows", "columns")):
            resampling = _resampling(patches.grid_size[axis], input_size[axis] // patches.patch_size[axis])
            self.register_buffer(name, resampling, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        vit = self.vit
        grid = vit.pos_embed[0, 1:].T.reshape(-1, self.rows.shape[1], self.columns.shape[1])
        patches = vit.patch_embed.proj(images) + self.rows @ grid @ self.columns.T
        first = (vit.cls_token + vit.pos_embed[:, :1]).expand(images.shape[0], -1, -1)
        tokens, tapped = torch.cat([first, patches.flatten(2).mT], dim=1), []
        for number, block in enumerate(vit.blocks, 1):
            tokens = block(tokens)
            if number in self.taps:
                normed = layer_norm(tokens[:, 1:].float(), tokens.shape[2:])
                mean = normed.mean(dim=1, keepdim=True)
                tapped += [mean[:, 0], ((normed - mean).square().mean(dim=1) + 1e-6).sqrt()]
        return torch.cat([vit.norm(tokens[:, 0]).float(), *tapped], dim=1)


def _resampling(length: int, wanted: int) -> Tensor:
    """As a matrix, what timm does to the positions for another input size."""
    return interpolate(torch.eye(length)[None, None], (wanted, length), mode="bicubic", antialias=True)[0, 0]
