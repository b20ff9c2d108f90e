import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from curvelens.app.cli.options import DeviceName, Home, Overrides, Overwrite
from curvelens.app.cli.output import figure_table, print_table, progress

if TYPE_CHECKING:
    from curvelens.models.bundle.catalogue import Catalogue
    from curvelens.training.engine.run import Run

Out = Annotated[Path, Option(help="The bundle's folder, whose name becomes the model's.")]

logger = logging.getLogger(__name__)


def train(
    recipe: Annotated[str, Argument(help="classify, reid, fewshot, distil, another built-in recipe, or a TOML file.")],
    data: Annotated[Path, Option(help="A folder per class, or a table with path, label and perhaps group.")],
    out: Out,
    start_from: Annotated[str | None, Option("--from", help="Fine-tune this model or bundle.")] = None,
    teacher: Annotated[str | None, Option(help="For distil: the model or bundle to shrink.")] = None,
    epochs: int | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
    home: Home = None,
    device: DeviceName = None,
) -> None:
    """Train a model, export it and write a report. Run again, an interrupted run resumes."""
    from curvelens.models.bundle.catalogue import Catalogue
    from curvelens.models.bundle.folder import check_free
    from curvelens.serving.settings import Settings

    check_free(out, overwrite=overwrite)
    from curvelens.training.engine.context import RunContext
    from curvelens.training.engine.distributed import destroy_process_group, world
    from curvelens.training.engine.recipe import as_overrides, load_recipe
    from curvelens.training.engine.run import Run

    settings = Settings.load(home=home, device=device)
    catalogue = Catalogue(settings.folder("models"))
    models = {"start_from": _absolute(start_from, catalogue), "teacher.model": _absolute(teacher, catalogue)}
    changes = as_overrides({"schedule.epochs": epochs, "seed": seed, **models})
    chosen = load_recipe(recipe, [*changes, *(overrides or ())])
    with progress() as report:
        context = RunContext.open(settings, report)
        if world().rank:
            logging.getLogger("curvelens").setLevel(logging.ERROR)
        run = Run.plan(chosen, data, context)
        logger.info("Checkpoints and TensorBoard logs: %s", run.folder)
        run.train()
    if destroy_process_group():
        _finish(run, out, overwrite=overwrite)


def export(
    checkpoint: Annotated[Path, Argument(help="A run's folder, or a checkpoint in it.")],
    out: Out,
    overwrite: Overwrite = False,
    home: Home = None,
) -> None:
    """Write the best epoch of a run as a bundle."""
    from curvelens.serving.settings import Settings
    from curvelens.training.engine.context import RunContext
    from curvelens.training.engine.run import Run

    _finish(Run.open(checkpoint, RunContext.open(Settings.load(home=home, device="cpu"))), out, overwrite=overwrite)


def _absolute(model: str | None, catalogue: Catalogue) -> str | None:
    """Make a bundle's folder absolute, so that the run can be resumed or exported from any directory."""
    return str(Path(model).resolve()) if model and catalogue.is_folder(model) else model


def _finish(run: Run, out: Path, *, overwrite: bool) -> None:
    from curvelens.training.engine.report.page import write_report

    logger.info("Exporting and checking the model will take about a minute.")
    bundle = run.export(out, overwrite=overwrite)
    for data, metrics in bundle.manifest.figures.items():
        print(f"On {data}:")
        print_table(figure_table(metrics))
    print(f"The report is {write_report(run, bundle)}.")
    print(f"Wrote {bundle.folder}. Serve it with `curvelens models add {shlex.quote(str(bundle.folder))}`.")
