import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from curvelens.app.cli import output
from curvelens.app.cli.options import DeviceName, Home, Overrides
from curvelens.models.errors import InputError
from curvelens.serving.csv_export import Table


def experiment(
    name: Annotated[str | None, Argument(help="An experiment, or a TOML file. [default: list them]")] = None,
    data: Annotated[Path | None, Option(help="The folder of public sets. [default: that of `data get`]")] = None,
    out: Annotated[Path, Option(help="The folder for the table and the plot.")] = Path("experiments"),
    budget: Annotated[Literal["small", "paper"], Option(help="For two cores, or at the paper's settings.")] = "small",
    only: Annotated[list[str] | None, Option(help="Run on this data set alone. May be repeated.")] = None,
    seeds: Annotated[int | None, Option(min=2, help="[default: the experiment's]")] = None,
    overrides: Overrides = None,
    home: Home = None,
    device: DeviceName = None,
) -> None:
    """Compare arms that differ in one thing, over seeds. Run again, it goes on where it stopped."""
    from curvelens.training.experiments.design import built_in_designs, load_design

    if name is None:
        return output.print_table(
            Table(("name", "about"), [(each, load_design(each).title) for each in built_in_designs()])
        )
    design = load_design(name)
    if (chosen := getattr(design, budget)) is None:
        raise InputError(f"The experiment {name} has only a small budget.")
    if unknown := set(only or ()) - chosen.data.keys():
        raise InputError(f"The experiment {name} has no data set {min(unknown)}, only {', '.join(chosen.data)}.")
    kept = {key: each for key, each in chosen.data.items() if key in (only or chosen.data)}
    changed = f" Changed for this run: {', '.join(overrides)}." if overrides else ""
    chosen = chosen.model_copy(update={"data": kept, "seeds": seeds or chosen.seeds, "about": chosen.about + changed})

    from curvelens.serving.settings import Settings
    from curvelens.training.engine.context import RunContext
    from curvelens.training.experiments.grid import Grid
    from curvelens.training.experiments.summary import write_summary

    for per_run_logger in ("curvelens.training.engine.loop", "curvelens.models.progress"):
        logging.getLogger(per_run_logger).setLevel(logging.WARNING)
    settings, stem = Settings.load(home=home, device=device), Path(name).stem + "-paper" * (budget == "paper")
    with output.progress() as report:
        grid = Grid(design, chosen, data or settings.folder("sets"), RunContext.open(settings, report), overrides or ())
        results = grid.run()
        table = write_summary(stem, design, chosen, results, grid.pictured(results), out)
    print(f"{table}\n\nWrote {out / stem}.md, with its plot and every run's figures.")
    return None
