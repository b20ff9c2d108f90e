"""A training run: a folder of checkpoints, made from a recipe and its data, that ends in a bundle."""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from filelock import FileLock

from curvelens.models.bundle.folder import Bundle, check_free, staged
from curvelens.models.errors import DataError, NotFoundError
from curvelens.models.files import atomic_write
from curvelens.models.images.sources import find_images
from curvelens.serving.datasets.columns import TABLE_SUFFIXES
from curvelens.training.data.cache import fingerprint
from curvelens.training.data.folders import listed_images
from curvelens.training.engine import checkpoint
from curvelens.training.engine.configuration import configured, task_for
from curvelens.training.engine.context import RunContext
from curvelens.training.engine.distributed import world
from curvelens.training.engine.export.comparison import compare_with_parent
from curvelens.training.engine.loop import fit
from curvelens.training.engine.settings import Recipe
from curvelens.training.engine.task import Phase, Pipeline
from curvelens.training.tasks.registry import load_task

_PLAN = "run.json"

Curve = list[dict[str, float]]


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    data: Path
    context: RunContext

    @classmethod
    def plan(cls, recipe: Recipe, data: Path, context: RunContext) -> Run:
        """Configure a run. Its folder is named by a hash of the recipe and the data, so a repeated command resumes."""
        if not data.exists():
            raise NotFoundError(f"There is no file or folder {data}.")
        recipe = configured(recipe, data := data.resolve(), context)
        splits = getattr(recipe.data, "splits", None)
        files = context.cache.memoise(("files", data, splits), lambda: fingerprint(_data_files(data, splits)))
        models = [context.bundle(name).hash for name in recipe.source_models]
        name = f"{recipe.task}-{fingerprint([], files, models, recipe.model_dump_json(exclude={'card'}))}"
        (folder := context.settings.folder("runs") / name).mkdir(exist_ok=True)
        if world().rank == 0:
            with atomic_write(folder / _PLAN) as draft:
                draft.write_text(json.dumps({"recipe": recipe.model_dump(mode="json"), "data": str(data)}, indent=2))
        return cls(folder, recipe, data, context)

    @classmethod
    def open(cls, path: Path, context: RunContext) -> Run:
        """Reopen a run from its folder, or from a checkpoint in that folder."""
        folder = path.parent if path.is_file() else path
        try:
            plan = json.loads((folder / _PLAN).read_bytes())
            recipe = load_task(plan["recipe"]["task"]).recipe_type.model_validate(plan["recipe"])
            return cls(folder, recipe, Path(plan["data"]), context)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(f"{path} is not a training run, or a checkpoint in one.") from error

    @cached_property
    def pipeline(self) -> Pipeline:
        return task_for(self.recipe, self.context).build(self.recipe, self.data, self.context)

    def train(self) -> None:
        """Train every phase. A second process on the same run waits for the lock, and then has nothing to do."""
        cache, warm = self.context.cache, self.recipe.start_from is not None
        train = partial(fit, seed=self.recipe.seed, device=cache.device, report=cache.report, warm=warm)
        with FileLock(self.folder / f"{world().rank}.lock"):
            for phase in self.pipeline.phases:
                train(phase.trainable, phase.schedule, self._checkpoint(phase))

    def load_best(self) -> dict[str, Curve]:
        """Load each phase's best weights, and return the per-epoch metrics of the validated phases."""
        curves = {}
        for phase in self.pipeline.phases:
            saved = checkpoint.load(self._checkpoint(phase))
            if not saved["best_weights"]:
                raise DataError(f"{self._checkpoint(phase)} has not finished an epoch yet. Train for longer.")
            phase.trainable.model.load_state_dict(saved["best_weights"])
            phase.trainable.model.eval()
            if phase.validated:
                curves[phase.name] = saved["history"]
        return curves

    def export(self, out: Path, *, overwrite: bool = False) -> Bundle:
        check_free(out, overwrite=overwrite)
        self.load_best()
        for phase in self.pipeline.phases:
            phase.trainable.model.cpu()
        with staged(out, overwrite=overwrite) as draft:
            self.pipeline.write_bundle(draft)
            if parent := self.context.parent(self.recipe):
                compare_with_parent(Bundle.open(draft), parent, self.pipeline.held_out(), self.context.load)
        return Bundle.open(out)

    def _checkpoint(self, phase: Phase) -> Path:
        return self.folder / f"{phase.name}.pt"


def _data_files(data: Path, splits: Path | None) -> list[Path]:
    """List every image, table and archive that the result may depend on."""
    images = [each.path for each in listed] if (listed := listed_images(data)) else list(find_images([data]))
    above = {folder for parent in {path.parent for path in images} for folder in (parent, *parent.parents)}
    folders = {data, *(each for each in above if each.is_relative_to(data)), *([data / splits] if splits else [])}
    beside = (path for folder in folders for path in (folder.iterdir() if folder.is_dir() else [folder]))
    return [*images, *sorted(path for path in beside if path.suffix.lower() in (*TABLE_SUFFIXES, ".json"))]
