"""Exports a few-shot encoder as a bundle."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from curvelens.models.nets.extractor import Features
from curvelens.models.nets.few_shot import FewShotEncoder, FrozenHead
from curvelens.training.engine.export import int8
from curvelens.training.engine.export.bundle import finish_bundle, rescale_kernel, sample_images, write_encoder
from curvelens.training.engine.export.external_weights import find_external_weights, write_with_external_weights
from curvelens.training.tasks.fewshot.episodes import accuracies, cosine_prototypes, mean_metric
from curvelens.training.tasks.fewshot.training import EpisodicTraining

_IMAGES_CHECKED = 64

logger = logging.getLogger(__name__)


def write_few_shot(training: EpisodicTraining, folder: Path) -> None:
    head, recipe = training.encoder.head, training.recipe
    if isinstance(head, FrozenHead):
        _reset_head_if_worse(training, head)
    metrics = {}
    for name, domain in training.val.items():
        measured = [mean_metric("accuracy", training.accuracies(domain))]
        if isinstance(head, FrozenHead):
            features = domain.inputs[:][:, : head.subject_size]
            control = accuracies(cosine_prototypes, features, training.episodes(domain))
            measured.append(mean_metric("with cosine prototypes and no head", control))
        metrics[f"1-shot and {recipe.episodes.shots}-shot validation episodes of {name}"] = tuple(measured)
    kernel = rescale_kernel(training.encoder.space.fixed_kernel, training.points(training.val["held-out classes"]))
    paths = [path for domain in training.val.values() for path in domain.paths]
    fields = write_few_shot_encoder(training.encoder, recipe.model, paths, folder)
    finish_bundle(folder, recipe, kernel, detail_from=training.detail_from, figures=metrics, **fields)


def write_few_shot_encoder(
    encoder: FewShotEncoder, architecture: Features, paths: Sequence[Path], folder: Path
) -> dict[str, Any]:
    """Write the encoder's graphs, and return the manifest's fields that describe them."""
    images, outputs = sample_images(paths, architecture.input_size, _IMAGES_CHECKED), encoder.output_names
    if external := find_external_weights(encoder.cpu().eval().backbone, pretrained=architecture.pretrained):
        files = write_with_external_weights(encoder, outputs, external, images, int8.check_cosine, folder)
        return {"encoder": files, "backbone": external.backbone}
    return {"encoder": write_encoder(encoder, outputs, images, images, int8.check_cosine, folder)}


def _reset_head_if_worse(training: EpisodicTraining, head: FrozenHead) -> None:
    with_head, weights = training.validate()["score"], {name: each.clone() for name, each in head.state_dict().items()}
    head.subject.reset()
    if (without := training.validate()["score"]) > with_head:
        logger.warning("The head scored %.4f, and no head %.4f. The features are left as they are.", with_head, without)
    else:
        head.load_state_dict(weights)
