"""Writing a few-shot encoder as a bundle."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from curvelens.models.bundle.runtime import Outputs
from curvelens.models.nets.extractor import Features
from curvelens.models.nets.few_shot import FewShotEncoder, FrozenHead
from curvelens.training.engine.export import int8
from curvelens.training.engine.export.bundle import (
    finish_bundle,
    kernel_fields,
    rescale_kernel,
    sample_images,
    write_encoder,
)
from curvelens.training.engine.export.external_weights import find_external_weights, write_with_external_weights
from curvelens.training.tasks.fewshot.episodes import accuracies, cosine_prototypes, mean_figure
from curvelens.training.tasks.fewshot.training import EpisodicTraining

_IMAGES_CHECKED = 64

logger = logging.getLogger(__name__)


def write_few_shot(training: EpisodicTraining, folder: Path) -> None:
    head, recipe = training.encoder.head, training.recipe
    if isinstance(head, FrozenHead):
        _keep_only_if_it_helps(training, head)
    figures = {}
    for name, subject in training.val.items():
        measured = [mean_figure("accuracy", training.accuracies(subject))]
        if isinstance(head, FrozenHead):
            control = accuracies(
                cosine_prototypes, subject.inputs[:][:, : head.subject_size], training.episodes(subject)
            )
            measured.append(mean_figure("with cosine prototypes and no head", control))
        figures[f"1-shot and {recipe.episodes.shots}-shot validation episodes of {name}"] = tuple(measured)
    kernel = rescale_kernel(training.encoder.space.fixed_kernel, training.points(training.val["held-out classes"]))
    paths = [path for subject in training.val.values() for path in subject.paths]
    described = write_few_shot_encoder(training.encoder, recipe.model, paths, folder) | kernel_fields(
        kernel, recipe.geometry
    )
    finish_bundle(folder, recipe, labels=(), detail_from=training.detail_from, figures=figures, **described)


def write_few_shot_encoder(
    encoder: FewShotEncoder, architecture: Features, paths: Sequence[Path], folder: Path
) -> dict[str, Any]:
    """What the manifest says of it."""
    images, outputs = sample_images(paths, architecture.input_size, _IMAGES_CHECKED), encoder.output_names
    if external := find_external_weights(encoder.cpu().eval().backbone, pretrained=architecture.pretrained):
        files = write_with_external_weights(encoder, outputs, external, images, harm_to_directions, folder)
        return {"encoder": files, "backbone": external.backbone}
    return {"encoder": write_encoder(encoder, outputs, images, images, harm_to_directions, folder)}


def _keep_only_if_it_helps(training: EpisodicTraining, head: FrozenHead) -> None:
    with_head, weights = training.validate()["score"], {name: each.clone() for name, each in head.state_dict().items()}
    head.subject.reset()
    if (without := training.validate()["score"]) > with_head:
        logger.warning("The head scored %.4f, and no head %.4f. The features are left as they are.", with_head, without)
    else:
        head.load_state_dict(weights)


def harm_to_directions(quantised: Outputs, plain: Outputs) -> str | None:
    return int8.reason_if_turned(quantised["embedding"], plain["embedding"])
