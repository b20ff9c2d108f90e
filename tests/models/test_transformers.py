"""Every family of vision transformer gives the features that timm's own model gives."""

import copy

import numpy as np
import pytest
import timm
import torch
from torch.nn.functional import layer_norm

from curvelens.models.bundle.runtime import Session
from curvelens.models.errors import RecipeError
from curvelens.models.nets import extractor
from curvelens.models.nets.extractor import Extractor, Features
from curvelens.training.engine.export.graph import check_parity, export_graph, save_halved

FAMILIES = [
    "vit_base_patch16_clip_224",
    "vit_base_patch16_siglip_224",
    "vit_base_patch16_siglip_gap_224",
    "vit_small_patch14_dinov2",
    "vit_small_patch14_reg4_dinov2",
    "vit_small_patch16_dinov3",
    "vit_medium_patch16_gap_240",
    "vit_tiny_r_s16_p8_224",
    "deit_tiny_distilled_patch16_224",
    "deit3_small_patch16_224",
    "eva02_tiny_patch14_224",
]
SIZE = (64, 96)


@pytest.fixture
def build(monkeypatch):
    """Gives timm's model, small and with every weight random, and an extractor around a copy of it."""

    def build(name, taps):
        torch.manual_seed(0)
        own = timm.create_model(name, num_classes=0, depth=3, embed_dim=32, num_heads=2).eval()
        for weight in own.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
        monkeypatch.setattr(extractor, "build_backbone", lambda *_, **__: copy.deepcopy(own))
        return own, Extractor(Features(backbone=name, pretrained=False, input_size=SIZE, taps=taps)).eval()

    return build


@pytest.mark.parametrize("taps", [(), (2,)])
@pytest.mark.parametrize("name", FAMILIES)
def test_features_are_timms_own_and_weights_stay_as_published(build, name, taps):
    own, ours = build(name, taps)
    torch.testing.assert_close(ours.backbone.vit.state_dict(), own.state_dict(), rtol=0, atol=0)
    own.set_input_size(SIZE)
    seen, images = [], torch.randn(2, 3, *SIZE)
    own.blocks[1].register_forward_hook(lambda _, __, tokens: seen.append(tokens[:, own.num_prefix_tokens :]))
    expected, patches = own(images), layer_norm(seen[0], (32,))
    if taps:
        expected = torch.cat([expected, patches.mean(dim=1), patches.std(dim=1, correction=0)], dim=1)
    torch.testing.assert_close(ours.backbone(images), expected, rtol=1e-3, atol=1e-3)
    assert ours.subject_size == 32


def test_positions_learn_and_a_clip_exports(build, tmp_path):
    _, ours = build("vit_base_patch16_clip_224", (2,))
    pixels = np.random.default_rng(0).integers(256, size=(3, *SIZE, 3), dtype=np.uint8)
    ours(torch.tensor(pixels)).square().sum().backward()
    assert ours.backbone.vit.pos_embed.grad.any()
    save_halved(export_graph(ours, pixels[0], ["embedding"]), tmp_path / "graph.onnx")
    check_parity(ours, Session(tmp_path / "graph.onnx"), pixels)


def test_a_checkpoint_of_a_bare_transformer_still_loads(build):
    own, ours = build("vit_small_patch14_reg4_dinov2", ())
    saved = {f"backbone.{name}": weight + 1 for name, weight in own.state_dict().items()}
    ours.load_state_dict(saved | ours.colour.state_dict(prefix="colour."))
    assert ours.backbone.vit.reg_token.equal(own.reg_token + 1)


def test_a_size_that_a_backbone_cannot_take_is_named():
    with pytest.raises(RecipeError, match="input_size"):
        Extractor(Features(backbone="test_vit_relpos", pretrained=False, input_size=SIZE))
