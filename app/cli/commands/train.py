import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from curvelens.app.cli.options import DeviceName, Home, Overwrite
from curvelens.app.cli.output import figure_table, print_table, progress

if TYPE_CHECKING:
    from curvelens.models.bundle.folder import Bundle

Out = Annotated[Path, Option(help="The bundle's folder, whose name becomes the model's.")]

logger = logging.getLogger(__name__)


def train(
    recipe: Annotated[
        str, Argument(help="A TOML file, or a built-in recipe such as classify, reid, fewshot or zeroshot.")
    ],
    data: Annotated[Path, Option(help="The training data.")],
    out: Out,
    epochs: int | None = None,
    seed: int | None = None,
    overrides: Annotated[list[str] | None, Option("--set", help="Override a key: --set model.head=arcface")] = None,
    overwrite: Overwrite = False,
    home: Home = None,
    device: DeviceName = None,
) -> None:
    """Train a model and export it. Run again, an interrupted run resumes."""
    from curvelens.models.bundle.folder import check_free
    from curvelens.serving.settings import Settings
    from curvelens.training.recipe import load_recipe
    from curvelens.training.run import Run

    named = {"schedule.epochs": epochs, "seed": seed}
    changes = [f"{key}={value}" for key, value in named.items() if value is not None]
    chosen, settings = load_recipe(recipe, [*changes, *(overrides or ())]), Settings.load(home=home, device=device)
    check_free(out, overwrite=overwrite)
    run = Run.plan(chosen, data, runs=settings.folder("runs"), cache=settings.folder("cache"), device=settings.device)
    logger.info("Checkpoints and TensorBoard logs: %s", run.folder)
    with progress() as report:
        run.train(report)
    _announce(run.export(out, overwrite=overwrite))


def export(
    checkpoint: Annotated[Path, Argument(help="A run's folder, or a checkpoint in it.")],
    out: Out,
    overwrite: Overwrite = False,
    home: Home = None,
) -> None:
    """Write the best epoch of a run as a bundle."""
    from curvelens.serving.settings import Settings
    from curvelens.training.run import Run

    run = Run.open(checkpoint, cache=Settings.load(home=home).folder("cache"))
    _announce(run.export(out, overwrite=overwrite))


def _announce(bundle: "Bundle") -> None:
    for data, figures in bundle.manifest.figures.items():
        print(f"On {data}:")
        print_table(figure_table(figures))
    print(f"Wrote {bundle.folder}. Serve it with `curvelens models add {bundle.folder}`.")
