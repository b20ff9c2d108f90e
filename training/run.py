"""A training run: a folder of checkpoints, made from a recipe and its data, that ends in a bundle."""

from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import Field

from curvelens.models.bundle.folder import Bundle, check_free, staged
from curvelens.models.errors import DataError
from curvelens.models.hardware import Device
from curvelens.models.images.sources import find_images
from curvelens.models.progress import Report
from curvelens.models.validation import Strict
from curvelens.training import checkpoint, machine
from curvelens.training.data.arrays import fingerprint
from curvelens.training.jobs import Job, Stage, prepare_job
from curvelens.training.loop import fit
from curvelens.training.recipe import Recipe

_PLAN = "run.json"


class _Plan(Strict):
    recipe: Recipe = Field(discriminator="task")
    data: Path


@dataclass(frozen=True)
class Run:
    folder: Path
    seed: int
    job: Job
    device: torch.device

    @classmethod
    def plan(cls, recipe: Recipe, data: Path, *, runs: Path, cache: Path, device: Device) -> "Run":
        """The same recipe on the same data always gets the same folder, and so resumes."""
        data = data.resolve()
        job = prepare_job(recipe, data, cache, chosen := machine.prepare(device))
        files = [*find_images([data]), *job.tables]
        folder = runs / f"{recipe.task}-{fingerprint(files, recipe.model_dump_json(exclude={'card'}))}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _PLAN).write_text(_Plan(recipe=recipe, data=data).model_dump_json(indent=2), encoding="utf-8")
        return cls(folder, recipe.seed, job, chosen)

    @classmethod
    def open(cls, path: Path, *, cache: Path) -> "Run":
        """From a run's folder or a checkpoint in it."""
        folder = path.parent if path.is_file() else path
        try:
            plan = _Plan.model_validate_json((folder / _PLAN).read_bytes())
        except (OSError, ValueError) as error:
            raise DataError(f"{path} is not a training run, or a checkpoint in one.") from error
        device = machine.prepare("cpu")
        return cls(folder, plan.recipe.seed, prepare_job(plan.recipe, plan.data, cache, device), device)

    def train(self, report: Report) -> None:
        for stage in self.job.stages:
            fit(stage.task, stage.schedule, self._checkpoint(stage), seed=self.seed, device=self.device, report=report)

    def export(self, out: Path, *, overwrite: bool = False) -> Bundle:
        """Write the weights that did best on validation data."""
        check_free(out, overwrite=overwrite)
        for stage in self.job.stages:
            saved = checkpoint.load(self._checkpoint(stage))
            if saved["best_score"] == -torch.inf:
                raise DataError(f"{self._checkpoint(stage)} has not finished an epoch yet. Train for longer.")
            stage.task.model.load_state_dict(saved["best_weights"])
            stage.task.model.cpu().eval()
        with staged(out, overwrite=overwrite) as draft:
            self.job.write_bundle(draft)
        return Bundle.open(out)

    def _checkpoint(self, stage: Stage) -> Path:
        return self.folder / f"{stage.name}.pt"
