"""Printing results, and showing progress."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from curvelens.app.splitting import parts
from curvelens.models.errors import ImageError
from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import ProgressCallback, no_progress
from curvelens.serving.csv_export import Table, Value

if TYPE_CHECKING:
    from pydantic import BaseModel

    from curvelens.models.bundle.manifest import Metric

_IMAGES_PER_STEP = 1024
"""This is four of the client's requests, of which it keeps two in flight."""

logger = logging.getLogger(__name__)


def show(answer: BaseModel, table: Table, *, as_json: bool, as_csv: bool = False) -> None:
    if as_json:
        print(answer.model_dump_json())
    elif as_csv:
        sys.stdout.buffer.write(table.to_csv().encode())
    else:
        print_table(table)


def print_table(table: Table) -> None:
    """Print plain aligned columns, which stay quick at 100,000 rows and never cut a name short."""
    rows = [[printable(value) for value in row] for row in (table.header, *table.rows) if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def printable(value: Value) -> str:
    """Format a value, and replace control characters, which a terminal would obey."""
    text = "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else "".join(letter if letter.isprintable() else "?" for letter in text)


def figure_table(figures: Iterable[Metric]) -> Table:
    return Table(("figure", "value", "95% low", "95% high"), [list(dict(figure).values()) for figure in figures])


def check_some_were_read(results: Sequence[object]) -> None:
    """Raise if every image failed. Otherwise, warn of those that failed or were used only in part."""
    from curvelens.serving.results import Failure, Warned

    for result in results:
        for warning in result.warnings if isinstance(result, Warned) else ():
            logger.warning("%s: %s", printable(getattr(result, "name", "")), warning.message)
    failures = [result for result in results if isinstance(result, Failure)]
    if len(failures) == len(results):
        raise ImageError(f"No image could be used. {printable(failures[0].name)}: {failures[0].error.message}")
    if failures:
        logger.warning("%d of %d images could not be used.", len(failures), len(results))


@contextmanager
def progress() -> Iterator[ProgressCallback]:
    """Yield a progress callback that draws a bar, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda description, done, total: bar.update(task, description=description, completed=done, total=total)


def with_progress[Result](
    work: Callable[[list[ImageSource]], Sequence[Result]], images: Sequence[ImageSource]
) -> list[Result]:
    """Apply `work` to the images a part at a time under a progress bar, and concatenate what it returns."""
    with progress() as report:
        steps = parts(images, report, "Images", images=_IMAGES_PER_STEP)
        return [result for step in steps for result in work(list(images[step]))]
