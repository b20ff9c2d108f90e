"""A training run: a folder of checkpoints, made from a recipe and its data, that ends in a bundle."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from pydantic import Field

from curvelens.models.bundle.folder import Bundle, check_free, staged
from curvelens.models.errors import DataError, NotFoundError
from curvelens.models.images.sources import find_images
from curvelens.models.validation import Strict
from curvelens.training import checkpoint, machine
from curvelens.training.adapting import adapted
from curvelens.training.data.cache import fingerprint
from curvelens.training.data.label_tables import TABLE_SUFFIXES, listed_images
from curvelens.training.export.comparison import compare_with_parent
from curvelens.training.jobs import Job, Stage, prepare_job
from curvelens.training.loop import fit
from curvelens.training.recipe import Recipe
from curvelens.training.settings.classify import ClassifyRecipe
from curvelens.training.workbench import Workbench

_PLAN = "run.json"

Curve = list[dict[str, float]]


class _Plan(Strict):
    recipe: Recipe = Field(discriminator="task")
    data: Path


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    data: Path
    bench: Workbench

    @classmethod
    def plan(cls, recipe: Recipe, data: Path, bench: Workbench) -> Run:
        """The same recipe on the same data always gets the same folder, and so resumes."""
        if not data.exists():
            raise NotFoundError(f"There is no file or folder {data}.")
        recipe = adapted(recipe, data := data.resolve(), bench)
        splits = getattr(recipe.data, "splits", None)
        files = bench.cache.remember(("files", data, splits), lambda: fingerprint(_files(data, splits)))
        others = (recipe.start_from, isinstance(recipe, ClassifyRecipe) and recipe.teacher.model)
        models = [bench.bundle(name).hash for name in others if name]
        name = f"{recipe.task}-{fingerprint([], files, models, recipe.model_dump_json(exclude={'card'}))}"
        (folder := bench.settings.folder("runs") / name).mkdir(exist_ok=True)
        if machine.world().rank == 0:
            (folder / _PLAN).write_text(_Plan(recipe=recipe, data=data).model_dump_json(indent=2), encoding="utf-8")
        return cls(folder, recipe, data, bench)

    @classmethod
    def open(cls, path: Path, bench: Workbench) -> Run:
        """From a run's folder or a checkpoint in it."""
        folder = path.parent if path.is_file() else path
        try:
            plan = _Plan.model_validate_json((folder / _PLAN).read_bytes())
        except (OSError, ValueError) as error:
            raise DataError(f"{path} is not a training run, or a checkpoint in one.") from error
        return cls(folder, plan.recipe, plan.data, bench)

    @cached_property
    def job(self) -> Job:
        return prepare_job(self.recipe, self.data, self.bench)

    def train(self) -> None:
        """A second command for the same run waits for the first, and then finds the work done."""
        cache, seed, warm = self.bench.cache, self.recipe.seed, self.recipe.start_from is not None
        with FileLock(self.folder / f"{machine.world().rank}.lock"):
            for stage in self.job.stages:
                path = self._checkpoint(stage)
                fit(stage.task, stage.schedule, path, seed=seed, device=cache.device, report=cache.report, warm=warm)

    def load_best(self) -> dict[str, Curve]:
        """Put back the weights that each stage kept. Gives the figures of each epoch of the validated stages."""
        curves = {}
        for stage in self.job.stages:
            saved = checkpoint.load(self._checkpoint(stage))
            if not saved["best_weights"]:
                raise DataError(f"{self._checkpoint(stage)} has not finished an epoch yet. Train for longer.")
            stage.task.model.load_state_dict(saved["best_weights"])
            stage.task.model.eval()
            if stage.validated:
                curves[stage.name] = saved["history"]
        return curves

    def export(self, out: Path, *, overwrite: bool = False) -> Bundle:
        check_free(out, overwrite=overwrite)
        self.load_best()
        for stage in self.job.stages:
            stage.task.model.cpu()
        with staged(out, overwrite=overwrite) as draft:
            self.job.write_bundle(draft)
            if self.recipe.start_from:
                parent = self.bench.bundle(self.recipe.start_from)
                compare_with_parent(Bundle.open(draft), parent, self.job.held_out(), self.bench.load)
        return Bundle.open(out)

    def _checkpoint(self, stage: Stage) -> Path:
        return self.folder / f"{stage.name}.pt"


def _files(data: Path, splits: Path | None) -> list[Path]:
    """All that a result may depend on."""
    images = [each.path for each in listed] if (listed := listed_images(data)) else list(find_images([data]))
    above = {folder for parent in {path.parent for path in images} for folder in (parent, *parent.parents)}
    folders = {data, *(each for each in above if each.is_relative_to(data)), *([data / splits] if splits else [])}
    beside = (path for folder in folders for path in (folder.iterdir() if folder.is_dir() else [folder]))
    return [*images, *sorted(path for path in beside if path.suffix.lower() in (*TABLE_SUFFIXES, ".json", ".zip"))]
