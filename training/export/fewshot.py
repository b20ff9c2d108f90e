"""Writing a few-shot encoder as a bundle."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from curvelens.models.bundle.runtime import Outputs
from curvelens.models.nets.extractor import Features
from curvelens.models.nets.few_shot import FewShotEncoder, FrozenHead
from curvelens.training.export import int8
from curvelens.training.export.borrowing import find_loan, write_borrowing_encoder
from curvelens.training.export.bundle import described_kernel, readable_kernel, seal, some_images, write_encoder
from curvelens.training.fewshot.episodes import accuracies, cosine_prototypes, mean_figure
from curvelens.training.tasks.fewshot import FewShotTask

_IMAGES_CHECKED = 64

logger = logging.getLogger(__name__)


def write_few_shot(task: FewShotTask, folder: Path) -> None:
    head, recipe = task.encoder.head, task.recipe
    if isinstance(head, FrozenHead):
        _keep_only_if_it_helps(task, head)
    figures = {}
    for name, subject in task.val.items():
        measured = [mean_figure("accuracy", task.accuracies(subject))]
        if isinstance(head, FrozenHead):
            control = accuracies(cosine_prototypes, subject.inputs[:][:, : head.subject_size], task.episodes(subject))
            measured.append(mean_figure("with cosine prototypes and no head", control))
        figures[f"1-shot and {recipe.episodes.shots}-shot validation episodes of {name}"] = tuple(measured)
    kernel = readable_kernel(task.encoder.space.fixed_kernel, task.points(task.val["held-out classes"]))
    paths = [path for subject in task.val.values() for path in subject.paths]
    described = write_few_shot_encoder(task.encoder, recipe.model, paths, folder) | described_kernel(
        kernel, recipe.geometry
    )
    seal(folder, recipe, labels=(), detail_from=task.detail_from, figures=figures, **described)


def write_few_shot_encoder(
    encoder: FewShotEncoder, architecture: Features, paths: Sequence[Path], folder: Path
) -> dict[str, Any]:
    """What the manifest says of it."""
    images, outputs = some_images(paths, architecture.input_size, _IMAGES_CHECKED), encoder.output_names
    if loan := find_loan(encoder.cpu().eval().backbone, pretrained=architecture.pretrained):
        files = write_borrowing_encoder(encoder, outputs, loan, images, harm_to_directions, folder)
        return {"encoder": files, "backbone": loan.backbone}
    return {"encoder": write_encoder(encoder, outputs, images, images, harm_to_directions, folder)}


def _keep_only_if_it_helps(task: FewShotTask, head: FrozenHead) -> None:
    with_head, weights = task.validate()["score"], {name: each.clone() for name, each in head.state_dict().items()}
    head.subject.reset()
    if (without := task.validate()["score"]) > with_head:
        logger.warning("The head scored %.4f, and no head %.4f. The features are left as they are.", with_head, without)
    else:
        head.load_state_dict(weights)


def harm_to_directions(quantised: Outputs, plain: Outputs) -> str | None:
    return int8.reason_if_turned(quantised["embedding"], plain["embedding"])
