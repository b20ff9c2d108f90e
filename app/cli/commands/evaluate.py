import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from curvelens.app.cli import output
from curvelens.app.cli.backend import ConnectedOnDevice, choose_model
from curvelens.app.cli.options import AsCsv, AsJson, ModelName
from curvelens.models.errors import InputError
from curvelens.serving.csv_export import Table

if TYPE_CHECKING:
    from curvelens.training.engine.evaluation import Evaluation

logger = logging.getLogger(__name__)


def evaluate(
    backend: ConnectedOnDevice,
    model: ModelName,
    data: Annotated[Path, Option(help="A folder per class, marked fields beside their cells.csv, or crops of people.")],
    split: Annotated[
        Literal["train", "val", "test"], Option(help="The part to score, if the data has parts.")
    ] = "test",
    splits: Annotated[Path | None, Option(help="A table of each group's part, or a folder of class lists.")] = None,
    group_pattern: Annotated[
        str | None, Option(help="Finds the patient in a file's name. [default: the model's]")
    ] = None,
    record: Annotated[str | None, Option(help="Also put the figures on the bundle's card, under this title.")] = None,
    shots: Annotated[
        int | None, Option(min=1, help="Score episodes of so many examples. [few-shot default: 5]")
    ] = None,
    episodes: Annotated[int, Option(min=2, help="For few-shot: how many 5-way episodes.")] = 1000,
    per_class: Annotated[int | None, Option(min=2, help="For few-shot: use at most so many images of a class.")] = None,
    rerank: Annotated[bool, Option("--rerank", help="For people: re-rank by k-reciprocal neighbours.")] = False,
    picture: Annotated[Path | None, Option(help="For people: draw some ranked results in this PNG file.")] = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Measure a model through the serving path, with 95% intervals."""
    from curvelens.models.bundle.folder import amend_manifest
    from curvelens.serving.service import Service
    from curvelens.training.engine.evaluation import EvaluationRequest, evaluate_model

    if record and not isinstance(backend, Service):
        raise InputError("--record writes to the bundle, so it cannot be used with --url.")
    model = choose_model(backend, model)
    request = EvaluationRequest(
        backend=backend,
        run=output.with_progress,
        name=model,
        model=backend.describe(model),
        data=data,
        split=split,
        splits=splits,
        group_pattern=group_pattern,
        shots=shots,
        episodes=episodes,
        per_class=per_class,
        rerank=rerank,
        picture=picture,
    )
    evaluation = evaluate_model(request)
    caveat = evaluation.caveat
    if record and isinstance(backend, Service):
        title = f"{record} ({caveat})" if caveat else record
        amend_manifest(backend.named(model).bundle.folder, figures={title: evaluation.figures})
    table = output.figure_table(evaluation.figures)
    if caveat:
        table = Table((*table.header, "note"), [(*row, caveat) for row in table.rows])
    output.show(evaluation, table, as_json=as_json, as_csv=as_csv)
    if not (as_json or as_csv):
        _print_counts(evaluation)
    for note in evaluation.notes:
        logger.warning(output.printable(note))


def _print_counts(evaluation: Evaluation) -> None:
    intervals = f" The intervals resample {evaluation.groups:,} groups." * bool(evaluation.groups)
    print(f"\n{evaluation.images:,} images.{intervals}\n")
    if answers := next(iter(evaluation.confusion.values()), None):
        rows = [[truth, *map(str, counts.values())] for truth, counts in evaluation.confusion.items()]
        output.print_table(Table(("truth \\ answer", *answers), rows))
    for failure in evaluation.unread:
        print(output.printable(f"Could not use {failure.name}: {failure.error.message}"))
