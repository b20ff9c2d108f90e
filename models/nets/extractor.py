"""The feature extractor that classifiers and few-shot encoders share: colour normalisation and a backbone."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from curvelens.models.errors import RecipeError
from curvelens.models.nets.backbones import build_backbone, feature_count
from curvelens.models.nets.colour import FixedColour, RelativeColour
from curvelens.models.nets.vit import IntermediateVit, Vit
from curvelens.models.validation import Strict

DINO = "vit_small_patch14_dinov2.lvd142m"


class Features(Strict):
    """The settings that decide a backbone's features. `taps` are a ViT's intermediate layers, counted from 1."""

    backbone: str = DINO
    pretrained: bool = True
    input_size: tuple[PositiveInt, PositiveInt] = (224, 224)
    colour: Literal["fixed", "relative"] = "fixed"
    taps: tuple[PositiveInt, ...] = ()


class Extractor(nn.Module):
    """Outputs the last layer's features (the first `subject_size`), followed by those of the intermediate layers."""

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.settings = features.model_dump_json(include=set(Features.model_fields))
        self.input_size = features.input_size
        self.backbone = _backbone(features)
        self.colour = _colour(features, self.backbone)
        self.size = feature_count(self.backbone, features.input_size)
        self.subject_size = self.size // (1 + 2 * len(features.taps))

    def forward(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.backbone(self.colour(pixels))
        return features.float()

    def train_only_last(self, blocks: int) -> None:
        """Freeze all but the last `blocks` transformer blocks. Frozen weights can be left out of the bundle."""
        if not isinstance(self.backbone, IntermediateVit):
            raise RecipeError("model.trained_blocks is for vision transformers.")
        self.requires_grad_(False)
        self.backbone.vit.blocks[-blocks:].requires_grad_(True)


def _backbone(features: Features) -> nn.Module:
    backbone = build_backbone(features.backbone, pretrained=features.pretrained)
    if isinstance(backbone, Vit):
        if max(features.taps, default=0) <= len(backbone.blocks):
            return IntermediateVit(backbone, features.input_size, tuple(sorted(set(features.taps))))
    elif not features.taps:
        return backbone
    raise RecipeError(f"model.taps: {features.backbone} has no such transformer blocks. Set model.taps=[].")


def _colour(features: Features, backbone: nn.Module) -> nn.Module:
    if features.colour == "relative":
        return RelativeColour(features.input_size)
    expected = getattr(backbone, "pretrained_cfg", None)
    return FixedColour(expected["mean"], expected["std"]) if expected else FixedColour()
