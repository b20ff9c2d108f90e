"""A training run: a folder of checkpoints, made from a recipe and its data, that ends in a bundle."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from curvelens.models.bundle.folder import Bundle, check_free
from curvelens.models.errors import DataError
from curvelens.models.hardware import Device
from curvelens.models.images.sources import find_images
from curvelens.models.validation import Strict
from curvelens.training import checkpoint, machine
from curvelens.training.data.arrays import fingerprint
from curvelens.training.data.labelled import load_classes
from curvelens.training.export.bundle import write_bundle
from curvelens.training.loop import Report, fit
from curvelens.training.recipe import Recipe
from curvelens.training.smears.sources import load_sources
from curvelens.training.tasks.cells import CellTask
from curvelens.training.tasks.classify import ClassifyTask
from curvelens.training.tasks.finder import FinderTask

_PLAN, _ENCODER, _FINDER = "run.json", "encoder.pt", "finder.pt"

logger = logging.getLogger(__name__)


class _Plan(Strict):
    recipe: Recipe
    data: Path


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    encoder: ClassifyTask
    finder: FinderTask | None

    @classmethod
    def plan(cls, recipe: Recipe, data: Path, *, runs: Path, cache: Path) -> "Run":
        """The same recipe on the same data always gets the same folder, and so resumes."""
        data = data.resolve()
        encoder, finder = _tasks(recipe, data, cache)
        tables = [*data.glob("**/splits.csv"), *data.glob("*/*/*/cells.csv"), *filter(None, [recipe.data.splits])]
        files = [*find_images([data]), *(data / table for table in tables)]
        folder = runs / f"{recipe.task}-{fingerprint(files, recipe.model_dump_json(exclude={'card'}))}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _PLAN).write_text(_Plan(recipe=recipe, data=data).model_dump_json(indent=2), encoding="utf-8")
        return cls(folder, recipe, encoder, finder)

    @classmethod
    def open(cls, path: Path, *, cache: Path) -> "Run":
        """From a run's folder or a checkpoint in it."""
        folder = path.parent if path.is_file() else path
        try:
            plan = _Plan.model_validate_json((folder / _PLAN).read_bytes())
        except (OSError, ValueError) as error:
            raise DataError(f"{path} is not a training run, or a checkpoint in one.") from error
        return cls(folder, plan.recipe, *_tasks(plan.recipe, plan.data, cache))

    def train(self, device: Device, report: Report) -> None:
        chosen, seed = machine.prepare(device), self.recipe.seed
        if self.finder and self.recipe.smear:
            fit(self.finder, self.recipe.smear.finder, self.folder / _FINDER, seed=seed, device=chosen, report=report)
        fit(self.encoder, self.recipe.schedule, self.folder / _ENCODER, seed=seed, device=chosen, report=report)

    def export(self, out: Path, *, overwrite: bool = False) -> Bundle:
        """Write the weights that did best on validation data."""
        check_free(out, overwrite=overwrite)
        for task, file in ((self.encoder, _ENCODER), (self.finder, _FINDER)):
            if task:
                saved = checkpoint.load(self.folder / file)
                if saved["best_score"] == -torch.inf:
                    raise DataError(f"{self.folder / file} has not finished an epoch yet. Train for longer.")
                task.model.load_state_dict(saved["best_weights"])
        return write_bundle(self.encoder, self.finder, out, overwrite=overwrite)


def _tasks(recipe: Recipe, data: Path, cache: Path) -> tuple[ClassifyTask, FinderTask | None]:
    for needed in (recipe.data.classes, recipe.smear.fields, recipe.smear.other) if recipe.smear else ():
        if not (data / needed).is_dir():
            message = f"{data} has no {needed} folder: see docs/training.md. For cells alone, train malaria-cells."
            raise DataError(message)
    classes = load_classes(recipe, data, cache)
    logger.info(
        "%s: %d training and %d validation images", ", ".join(classes.names), len(classes.train), len(classes.val)
    )
    torch.manual_seed(recipe.seed)
    if recipe.smear is None:
        return ClassifyTask(recipe, classes), None
    train, val = load_sources(recipe.smear, classes, data, cache, recipe.seed)
    encoder = CellTask(recipe, classes, train, val)
    torch.manual_seed(recipe.seed)  # So that the finder does not depend on the encoder's size.
    return encoder, FinderTask(train, val)
