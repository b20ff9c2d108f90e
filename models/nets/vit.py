"""A vision transformer that also outputs statistics of intermediate layers, which carry colour and texture."""

import copy
import math
from typing import Any

import torch
from timm.models import Eva, VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm

Vit = VisionTransformer | Eva
"""timm's two classes of plain transformer, which CLIP, SigLIP, DINO, DeiT and EVA are all instances of."""


class IntermediateVit(nn.Module):
    """Outputs timm's pooled features, then the patch tokens' mean and standard deviation at each layer in `taps`.

    Its weights keep their published names and shapes, so that a bundle can take them from the publisher's own file.
    """

    vit: Any  # timm declares most of its parts optional.
    rows: Tensor
    columns: Tensor

    def __init__(self, vit: Vit, input_size: tuple[int, int], taps: tuple[int, ...]) -> None:
        super().__init__()
        # The weights are shared, and the caller's own model keeps its input size.
        self.vit, self.taps = copy.deepcopy(vit, {id(weight): weight for weight in vit.parameters()}), taps
        self.pretrained_cfg: dict[str, Any] = self.vit.pretrained_cfg
        positions, grid = self.vit.pos_embed, self.vit.patch_embed.grid_size
        self.vit.set_input_size(input_size)
        self.vit.pos_embed = positions  # They stay as published, and are resampled in each forward pass.
        for name, length, wanted in zip(("rows", "columns"), grid, self.vit.patch_embed.grid_size, strict=True):
            self.register_buffer(name, _resampling(length, wanted), persistent=False)
        self.register_load_state_dict_pre_hook(_rename_bare_weights)  # type: ignore[no-untyped-call]

    def forward(self, images: Tensor, *, resampled: bool = False) -> Tensor:
        if not resampled and self.vit.pos_embed is not None:
            positions = {"vit.pos_embed": self._positions()}
            features: Tensor = torch.func.functional_call(self, positions, images, {"resampled": True})
            return features
        # timm wants at least one block named.
        blocks = [tap - 1 for tap in self.taps] or [0]
        tokens, intermediates = self.vit.forward_intermediates(images, blocks, output_fmt="NLC")
        statistics = []
        for patches in intermediates[: len(self.taps)]:
            normed = layer_norm(patches.float(), patches.shape[2:])
            mean = normed.mean(dim=1, keepdim=True)
            statistics += [mean[:, 0], ((normed - mean).square().mean(dim=1) + 1e-6).sqrt()]
        return torch.cat([self.vit.forward_head(tokens, pre_logits=True).float(), *statistics], dim=1)

    def _positions(self) -> Tensor:
        """Return the position embeddings at this input size. Those of class and register tokens are unchanged."""
        published, shape = self.vit.pos_embed, (self.rows.shape[1], self.columns.shape[1])
        prefix = published.shape[1] - math.prod(shape)
        grid = self.rows @ published[0, prefix:].T.reshape(-1, *shape) @ self.columns.T
        return torch.cat([published[:, :prefix], grid.flatten(1).T[None]], dim=1)


def _resampling(length: int, wanted: int) -> Tensor:
    """Return timm's bicubic interpolation of position embeddings along one axis, as a matrix."""
    return interpolate(torch.eye(length)[None, None], (wanted, length), mode="bicubic", antialias=True)[0, 0]


def _rename_bare_weights(_module: nn.Module, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Add the `vit.` prefix to the weights of older checkpoints, which held some ViTs without this wrapper."""
    for name in [each for each in weights if each.startswith(prefix) and not each.startswith(f"{prefix}vit.")]:
        weights[f"{prefix}vit.{name.removeprefix(prefix)}"] = weights.pop(name)
