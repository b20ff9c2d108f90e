"""Exporting a head over a published transformer, without the transformer's weights."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import onnx
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor, nn

from curvelens.models.bundle.assembly import BORROWED, assemble
from curvelens.models.bundle.folder import file_hash
from curvelens.models.bundle.manifest import Backbone, GraphFiles
from curvelens.models.bundle.runtime import Session
from curvelens.models.images.decode import Pixels
from curvelens.models.nets.few_shot import FewShotEncoder
from curvelens.models.nets.tapped_vit import TappedVit
from curvelens.training.export import int8
from curvelens.training.export.bundle import ENCODER_FILES, write_reference
from curvelens.training.export.graph import check_parity, export_graph, run_all, save_halved

_WEIGHTS = "model.safetensors"

logger = logging.getLogger(__name__)


class _Lent(nn.Module):
    """The encoder with its backbone's weights as further inputs, so that nothing made from them enters the graph."""

    def __init__(self, encoder: FewShotEncoder, names: list[str]) -> None:
        super().__init__()
        self.encoder, self._names = encoder, names

    def forward(self, pixels: Tensor, weights: list[Tensor]) -> Any:
        lent = {f"backbone.backbone.vit.{name}": weight for name, weight in zip(self._names, weights, strict=True)}
        return torch.func.functional_call(self.encoder, lent, (pixels,))


def published_weights(encoder: FewShotEncoder) -> tuple[Backbone, Path] | None:
    """The hub's file of the encoder's transformer, if it holds exactly the weights that the encoder has."""
    tapped = encoder.backbone.backbone
    if not isinstance(tapped, TappedVit) or not (repository := tapped.pretrained_cfg.get("hf_hub_id")):
        return None
    path = Path(hf_hub_download(repository, _WEIGHTS))
    with safe_open(path, "pt") as file:
        names = set(file.keys())
        if not all(name in names and file.get_tensor(name).equal(own) for name, own in tapped.vit.state_dict().items()):
            return None
    return Backbone(repository=repository, file=_WEIGHTS, size=path.stat().st_size, sha256=file_hash(path)), path


def write_borrowing_encoder(
    encoder: FewShotEncoder, weights: Path, val: Pixels, judge: int8.Judge, folder: Path
) -> GraphFiles:
    lent = encoder.get_submodule("backbone.backbone.vit").state_dict()
    inputs = {BORROWED + name: weight.clone() for name, weight in lent.items()}
    graph: onnx.ModelProto = export_graph(
        _Lent(encoder, list(lent)), val[0], encoder.output_names, further_inputs=inputs
    )
    save_halved(graph, folder / (files := ENCODER_FILES).float_graph)
    with tempfile.TemporaryDirectory() as name:
        assemble(folder / files.float_graph, weights, files, whole := Path(name))
        plain, quick = Session(whole / files.float_graph), Session(whole / str(files.int8_graph))
        check_parity(encoder, plain, val[:5])
        if reason := judge(run_all(quick, val), run_all(plain, val)) or int8.reason_if_slow(quick, plain, val[:2]):
            logger.warning("The bundle has no int8 graph, because %s.", reason)
            files = files.model_copy(update={"int8_graph": None})
        write_reference(files, whole, (val.shape[1], val.shape[2]))
        (folder / files.reference).write_bytes((whole / files.reference).read_bytes())
    return files
